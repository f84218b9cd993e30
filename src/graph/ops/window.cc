#include "graph/ops/window.h"

#include <algorithm>

#include "core/error.h"

namespace dunnock {
namespace {

void check_slide(const Slide& slide) {
  if (std::min({slide.size, slide.stride, slide.dilation}) < 1 ||
      std::min(slide.pad_before, slide.pad_after) < 0 ||
      std::max({slide.size, slide.stride, slide.dilation, slide.pad_before, slide.pad_after}) >
          kMaxElements) {
    refuse("a window of size {}, stride {}, dilation {} and padding {},{} is out of range",
           slide.size, slide.stride, slide.dilation, slide.pad_before, slide.pad_after);
  }
}

}  // namespace

ImageShape ImageShape::of(const Shape& shape, Layout layout) {
  if (shape.size() != 4) refuse("its input has the shape {}, but needs 4 axes", to_string(shape));
  if (layout == Layout::kChannelsLast) return {shape[0], shape[1], shape[2], shape[3], layout};
  return {shape[0], shape[2], shape[3], shape[1], layout};
}

Shape ImageShape::shape() const {
  if (layout == Layout::kChannelsLast) return {batch, height, width, channels};
  return {batch, channels, height, width};
}

int64_t Slide::output_size(int64_t input_size) const {
  check_slide(*this);
  const int64_t padded = input_size + pad_before + pad_after;
  if (padded < span())
    refuse("its window spans {} cells, but its padded input has {}", span(), padded);
  return (padded - span()) / stride + 1;
}

void Slide::pad_to_same(int64_t input_size) {
  check_slide(*this);
  const int64_t total =
      std::max<int64_t>(0, (ceil_div(input_size, stride) - 1) * stride + span() - input_size);
  pad_before = total / 2;
  pad_after = total - pad_before;
}

ImageShape Window::output(const ImageShape& input, int64_t channels) const {
  return {input.batch, y.output_size(input.height), x.output_size(input.width), channels, layout};
}

std::string Window::describe() const {
  std::string text = fmt::format("{}x{}", y.size, x.size);
  if (y.stride * x.stride > 1) text += fmt::format(" stride={},{}", y.stride, x.stride);
  if (y.dilation * x.dilation > 1) text += fmt::format(" dilation={},{}", y.dilation, x.dilation);
  if (is_padded()) {
    text += fmt::format(" pad={},{},{},{}", y.pad_before, x.pad_before, y.pad_after, x.pad_after);
  }
  if (layout == Layout::kChannelsFirst) text += " channels-first";
  return text;
}

}  // namespace dunnock
