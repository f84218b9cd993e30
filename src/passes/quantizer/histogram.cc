#include "passes/quantizer/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace dunnock {
namespace {

/// Leaves a sign, an exponent and 5 more bits, so a bin is at most 3% wide.
constexpr int kDroppedBits = 18;
/// More values of one tensor than this tell little more of its distribution.
constexpr size_t kCountedValues = 8192;

/// A sample counts as having at most this many times the usual energy.
constexpr double kMostEnergy = 4;

struct Bin {
  float value;
  double count;
};

float middle_of(uint32_t bin) {
  return std::bit_cast<float>(bin << kDroppedBits | 1U << (kDroppedBits - 1));
}

double squared_error(std::span<const Bin> bins, Range range, double clip_weight) {
  const double rounding = std::pow(range.width() / 255, 2) / 12;
  double error = 0;
  for (const auto& [value, count] : bins) {
    const double clipped = value - std::clamp(value, range.min, range.max);
    // A value that rounds to zero, which has a code, is off by no more than itself.
    error += count * (clip_weight * clipped * clipped + std::min(rounding, double{value} * value));
  }
  return error;
}

}  // namespace

void Histogram::add(std::span<const float> values, Range range) {
  if (std::isnan(range.min)) {
    is_finite_ = false;
    return;
  }
  range_ = range_.with(range);
  value_count_ += values.size();

  // A stride with no factor in common with the size visits every channel alike.
  size_t stride = values.size() / kCountedValues + 1;
  while (stride > 1 && std::gcd(stride, values.size()) != 1) ++stride;
  counts_.resize(size_t{1} << (32 - kDroppedBits));
  const size_t first = additions_++ % stride;
  const float weight = weight_of(values, first, stride);
  for (size_t i = first; i < values.size(); i += stride)
    counts_[std::bit_cast<uint32_t>(values[i]) >> kDroppedBits] += weight;
}

void Histogram::add_peaks(std::span<const float> values, size_t row_size) {
  // Raised to this far below the peak, a whole row's logits take a 256th of the probability.
  const float reach = std::log(256 * static_cast<float>(row_size));
  for (; !values.empty(); values = values.subspan(row_size))
    least_useful_ = std::min(least_useful_, std::ranges::max(values.first(row_size)) - reach);
}

Range Histogram::unclipped_range() const {
  if (std::isinf(least_useful_)) return range_;
  return {std::clamp(least_useful_, range_.min, 0.0F), range_.max};
}

Range Histogram::widened_range() const {
  const float factor = 1 + 4 / std::sqrt(64 + static_cast<float>(value_count_));
  return std::isfinite(range_.min * factor - range_.max * factor)
             ? Range{range_.min * factor, range_.max * factor}
             : range_;
}

/// Squared errors would let one sample that drives a network wild set the range for all the others.
float Histogram::weight_of(std::span<const float> values, size_t first, size_t stride) {
  double energy = 0;
  for (size_t i = first; i < values.size(); i += stride) energy += double{values[i]} * values[i];
  if (energy == 0) return 1;
  log_energy_sum_ += std::log(energy);
  const double usual_energy = std::exp(log_energy_sum_ / ++energies_);
  return static_cast<float>(std::min(1.0, kMostEnergy * usual_energy / energy));
}

Range Histogram::least_error_range(double clip_weight) const {
  std::vector<Bin> bins;
  for (uint32_t bin = 0; bin < counts_.size(); ++bin) {
    if (counts_[bin] == 0) continue;
    bins.push_back({std::clamp(middle_of(bin), range_.min, range_.max), counts_[bin]});
  }

  Range best = range_;
  const double unclipped = squared_error(bins, best, clip_weight);
  double least = unclipped;
  for (const auto end : {&Range::max, &Range::min, &Range::max}) {
    Range trial = best;
    trial.*end = range_.*end;
    for (int step = 0; step < 128 && trial.*end != 0; ++step, trial.*end *= 0.96F) {
      const double error = squared_error(bins, trial, clip_weight);
      // Rounding only gets finer from here, so this much is from clipping, which only grows.
      if (error > unclipped + least) break;
      if (error < least) {
        least = error;
        best = trial;
      }
    }
  }
  return best;
}

double Histogram::typical_magnitude() const {
  // The negative bins are the second half, and the first bin of each half holds zero.
  const size_t half = counts_.size() / 2;
  std::vector<double> at_most(half);
  for (size_t bin = 1; bin < half; ++bin)
    at_most[bin] = at_most[bin - 1] + counts_[bin] + counts_[half + bin];
  if (half == 0) return 0;
  return middle_of(std::ranges::lower_bound(at_most, at_most.back() / 2) - at_most.begin());
}

}  // namespace dunnock
