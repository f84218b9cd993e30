#pragma once

#include <string>
#include <string_view>

#include "data/image.h"

namespace dunnock::data {

constexpr std::string_view kExifSignature("Exif\0\0", 6);

struct Decoded {
  /// As it is stored, which may not be upright.
  Image image;
  /// What follows kExifSignature in an EXIF block, if there is one.
  std::string exif;
};

Decoded decode_jpeg(std::string_view bytes);
Decoded decode_png(std::string_view bytes);
/// BMP, GIF (its first frame) or binary PNM.
Decoded decode_bitmap(std::string_view bytes);

}  // namespace dunnock::data
