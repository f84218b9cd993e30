#include "data/resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

namespace dunnock::data {
namespace {

/// Weights are fixed-point, and a pixel is rounded to 8 bits after each axis.
constexpr int kWeightBits = 22;
constexpr int32_t kHalfPixel = 1 << (kWeightBits - 1);

/// The run of source pixels that makes one pixel of the result.
struct Taps {
  int64_t first;
  std::vector<int32_t> weights;
};

/// A triangle that widens when the axis shrinks, for each of the `kept` central pixels.
std::vector<Taps> triangle_taps(int64_t source, int64_t scaled, int64_t kept) {
  const double step = static_cast<double>(source) / static_cast<double>(scaled);
  const double radius = std::max(step, 1.0);
  const int64_t margin = (scaled - kept) / 2;
  std::vector<Taps> all(kept);
  std::vector<double> heights;
  for (int64_t i = 0; i < kept; ++i) {
    const double centre = (static_cast<double>(margin + i) + 0.5) * step;
    const int64_t first = std::max<int64_t>(std::llround(centre - radius), 0);
    const int64_t last = std::min<int64_t>(std::llround(centre + radius), source);
    heights.clear();
    double total = 0;
    for (int64_t x = first; x < last; ++x) {
      heights.push_back(
          std::max(1 - std::abs(static_cast<double>(x) - centre + 0.5) / radius, 0.0));
      total += heights.back();
    }
    all[i] = {first, std::vector<int32_t>(heights.size())};
    for (size_t tap = 0; tap < heights.size(); ++tap) {
      all[i].weights[tap] = std::lround(heights[tap] / total * (1 << kWeightBits));
    }
  }
  return all;
}

uint8_t pixel_of(int32_t sum) { return std::min(sum >> kWeightBits, 255); }

template <int kChannels>
void scale_row(const uint8_t* from, std::span<const Taps> columns, uint8_t* to) {
  for (const Taps& taps : columns) {
    std::array<int32_t, kChannels> sums;
    sums.fill(kHalfPixel);
    const uint8_t* pixel = from + taps.first * kChannels;
    for (const int32_t weight : taps.weights) {
      for (int32_t& sum : sums) sum += weight * *pixel++;
    }
    for (const int32_t sum : sums) *to++ = pixel_of(sum);
  }
}

/// Scales `count` rows, from `top` on, along their length.
Image scale_across(const Image& image, int64_t top, int64_t count, int64_t scaled, int64_t kept) {
  Image result(kept, count, image.channels);
  if (scaled == image.width) {
    const int64_t margin = (scaled - kept) / 2 * image.channels;
    for (int64_t y = 0; y < count; ++y) {
      std::copy_n(image.row(top + y) + margin, result.row_bytes(), result.row(y));
    }
    return result;
  }
  const std::vector<Taps> columns = triangle_taps(image.width, scaled, kept);
  const auto scale = image.channels == 1 ? scale_row<1> : scale_row<3>;
  for (int64_t y = 0; y < count; ++y) scale(image.row(top + y), columns, result.row(y));
  return result;
}

/// Blends the rows of `band`, which starts at the source's first row that any of them needs.
Image scale_down(const Image& band, const std::vector<Taps>& rows) {
  Image result(band.width, std::ssize(rows), band.channels);
  std::vector<int32_t> sums(result.row_bytes());
  for (int64_t y = 0; y < result.height; ++y) {
    std::ranges::fill(sums, kHalfPixel);
    const uint8_t* pixel = band.row(rows[y].first - rows[0].first);
    for (const int32_t weight : rows[y].weights) {
      for (int32_t& sum : sums) sum += weight * *pixel++;
    }
    std::ranges::transform(sums, result.row(y), pixel_of);
  }
  return result;
}

}  // namespace

Image scaled_centre(const Image& image, Size scaled, Size kept) {
  if (scaled.height == image.height) {
    const int64_t top = (scaled.height - kept.height) / 2;
    return scale_across(image, top, kept.height, scaled.width, kept.width);
  }
  const std::vector<Taps> rows = triangle_taps(image.height, scaled.height, kept.height);
  const int64_t top = rows.front().first;
  const int64_t count = rows.back().first + std::ssize(rows.back().weights) - top;
  return scale_down(scale_across(image, top, count, scaled.width, kept.width), rows);
}

}  // namespace dunnock::data
