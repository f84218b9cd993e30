#pragma once

#include <cstdint>
#include <string>

#include "core/shape.h"

namespace dunnock {

/// The order of an image's four axes. Back ends take channels last; ONNX stores channels first.
enum class Layout : uint8_t { kChannelsLast, kChannelsFirst };

/// The sizes of an image tensor, and the distances between its elements.
struct ImageShape {
  int64_t batch, height, width, channels;
  Layout layout = Layout::kChannelsLast;

  /// Refuses a shape that does not have four axes.
  static ImageShape of(const Shape& shape, Layout layout = Layout::kChannelsLast);
  Shape shape() const;
  int64_t index(int64_t sample, int64_t y, int64_t x, int64_t channel) const {
    return layout == Layout::kChannelsLast
               ? ((sample * height + y) * width + x) * channels + channel
               : ((sample * channels + channel) * height + y) * width + x;
  }
};

/// How a window slides along one axis.
struct Slide {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  /// From the first tap to the last, both included.
  int64_t span() const { return (size - 1) * dilation + 1; }
  /// Where a tap falls in the input. It is outside [0, input size) in the padding.
  int64_t position(int64_t output, int64_t tap) const {
    return output * stride + tap * dilation - pad_before;
  }
  /// Refuses attributes out of range, and a window larger than the padded input.
  int64_t output_size(int64_t input_size) const;
  /// Pads so that the output has ceil(input / stride) cells. An odd cell goes after.
  void pad_to_same(int64_t input_size);

  bool operator==(const Slide&) const = default;
};

/// A one-dimensional window has height 1.
struct Window {
  Slide y;
  Slide x;
  Layout layout = Layout::kChannelsLast;

  int64_t taps() const { return y.size * x.size; }
  bool is_padded() const { return y.pad_before + y.pad_after + x.pad_before + x.pad_after > 0; }
  ImageShape output(const ImageShape& input, int64_t channels) const;
  std::string describe() const;

  /// Calls visit(tap, row, column) for the taps of one output pixel that fall inside the image.
  template <typename Visit>
  void for_each_tap(const ImageShape& input, int64_t output_y, int64_t output_x,
                    Visit&& visit) const {
    for (int64_t ky = 0; ky < y.size; ++ky) {
      const int64_t row = y.position(output_y, ky);
      if (row < 0 || row >= input.height) continue;
      for (int64_t kx = 0; kx < x.size; ++kx) {
        const int64_t column = x.position(output_x, kx);
        if (column >= 0 && column < input.width) visit(ky * x.size + kx, row, column);
      }
    }
  }

  bool operator==(const Window&) const = default;
};

/// Calls visit(sample, y, x) for every pixel.
template <typename Visit>
void for_each_pixel(const ImageShape& image, Visit&& visit) {
  for (int64_t sample = 0; sample < image.batch; ++sample) {
    for (int64_t y = 0; y < image.height; ++y) {
      for (int64_t x = 0; x < image.width; ++x) visit(sample, y, x);
    }
  }
}

}  // namespace dunnock
