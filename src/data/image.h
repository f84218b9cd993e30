#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace dunnock::data {

constexpr int64_t kMaxPixels = int64_t{1} << 28;

/// Rows of 8-bit gray or RGB pixels.
struct Image {
  Image() = default;
  /// Black. Refuses more than kMaxPixels, or none.
  Image(int64_t width, int64_t height, int channels);

  int64_t row_bytes() const { return width * channels; }
  uint8_t* row(int64_t y) { return pixels.data() + y * row_bytes(); }
  const uint8_t* row(int64_t y) const { return pixels.data() + y * row_bytes(); }

  int64_t width = 0;
  int64_t height = 0;
  int channels = 0;
  std::vector<uint8_t> pixels;
};

/// JPEG, PNG, BMP, GIF or PNM, told by content and turned upright by EXIF. Alpha is dropped, and 16
/// bits keep their upper 8.
Image decode_image(std::string_view bytes);

/// By ITU-R 601 weights, rounded as Pillow rounds them.
Image to_gray(const Image& image);

}  // namespace dunnock::data
