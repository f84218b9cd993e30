#pragma once

#include <cstdint>

#include "data/image.h"

namespace dunnock::data {

struct Size {
  int64_t width;
  int64_t height;
};

/// Scales an image to `scaled` and returns its centre, of the size `kept`; only that part is
/// computed. The filter is Pillow's antialiased bilinear one, across and then down.
Image scaled_centre(const Image& image, Size scaled, Size kept);

}  // namespace dunnock::data
