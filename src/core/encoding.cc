#include "core/encoding.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/shape.h"

namespace dunnock {
namespace {

CodeRange range_of(DType dtype, bool is_four_bit = false) {
  switch (dtype) {
    case DType::kInt8:
      return is_four_bit ? CodeRange{-8, 7} : CodeRange{INT8_MIN, INT8_MAX};
    case DType::kUint8:
      return {0, is_four_bit ? 15 : UINT8_MAX};
    case DType::kInt16:
      return {INT16_MIN, INT16_MAX};
    case DType::kInt32:
      return {INT32_MIN, INT32_MAX};
    default:
      refuse("{} cannot hold quantized values", name_of(dtype));
  }
}

std::string_view type_name(const Encoding& encoding) {
  if (!encoding.is_four_bit) return name_of(encoding.dtype);
  return encoding.dtype == DType::kInt8 ? "int4" : "uint4";
}

int32_t saturated_code(double code, DType dtype, bool is_four_bit = false) {
  const CodeRange range = range_of(dtype, is_four_bit);
  if (!(code > range.lowest)) return range.lowest;
  return code < range.highest ? static_cast<int32_t>(code) : range.highest;
}

template <typename Visit>
void for_each_with_block(const Shape& shape, const Encoding& encoding, Visit&& visit) {
  const int64_t length = shape[encoding.axis];
  const int64_t inner = extent(shape, encoding.axis + 1, shape.size());
  int64_t element = 0;
  for (int64_t block = 0; block < std::ssize(encoding.scales);) {
    for (int64_t first = 0; first < length; first += encoding.block_size, block += inner) {
      for (int64_t left = std::min(encoding.block_size, length - first); left > 0; --left) {
        for (int64_t i = 0; i < inner; ++i) visit(element++, block + i);
      }
    }
  }
}

/// Calls visit(element, channel), where the channel picks the scale.
template <typename Visit>
void for_each_with_channel(const Shape& shape, const Encoding& encoding, Visit&& visit) {
  if (encoding.has_blocks()) return for_each_with_block(shape, encoding, visit);
  const int64_t count = element_count(shape);
  const int64_t run =
      encoding.is_per_axis() ? extent(shape, encoding.axis + 1, shape.size()) : count;
  const int64_t channels = encoding.is_per_axis() ? shape[encoding.axis] : 1;
  for (int64_t start = 0; start < count; start += run) {
    const int64_t channel = start / run % channels;
    for (int64_t i = start; i < start + run; ++i) visit(i, channel);
  }
}

}  // namespace

int32_t Encoding::code(const Real& value, int64_t channel) const {
  return saturated_code(nearest_step(value, scale(channel)) + zero_point(channel), dtype,
                        is_four_bit);
}

int32_t Encoding::code_of_float(float value, int64_t channel) const {
  const double steps = std::nearbyint(value / scale(channel));
  return saturated_code(steps + zero_point(channel), dtype, is_four_bit);
}

CodeRange Encoding::codes(const Clamp& clamp) const {
  return {code({clamp.min}), code({clamp.max})};
}

std::string to_string(const Encoding& encoding) {
  const std::string_view type = type_name(encoding);
  if (!encoding.is_quantized()) return std::string(type);
  if (encoding.has_blocks())
    return fmt::format("{}(blocks of {} on axis {})", type, encoding.block_size, encoding.axis);
  if (encoding.is_per_axis()) {
    return fmt::format("{}({} scales on axis {})", type, encoding.scales.size(), encoding.axis);
  }
  return fmt::format("{}({},{})", type, encoding.scale(), encoding.zero_point());
}

Shape scale_shape(const Encoding& encoding, const Shape& shape) {
  if (!encoding.is_per_axis()) return {};
  if (!encoding.has_blocks()) return {shape[encoding.axis]};
  Shape blocks = shape;
  blocks[encoding.axis] = ceil_div(shape[encoding.axis], encoding.block_size);
  return blocks;
}

void check_encoding(const Encoding& encoding, const Shape& shape) {
  if (encoding.zero_points.size() != encoding.scales.size()) {
    refuse("there are {} scales but {} zero points", encoding.scales.size(),
           encoding.zero_points.size());
  }
  if (!encoding.is_quantized()) return;
  if (encoding.is_per_axis() &&
      (encoding.axis < 0 || encoding.axis >= std::ssize(shape) ||
       element_count(scale_shape(encoding, shape)) != std::ssize(encoding.scales))) {
    refuse("{} scales on axis {} do not fit the shape {}", encoding.scales.size(), encoding.axis,
           to_string(shape));
  }
  for (const float scale : encoding.scales) {
    if (!(scale > 0) || std::isinf(scale)) {
      refuse("a scale is {}, but scales must be finite and positive", scale);
    }
  }
  const CodeRange range = range_of(encoding.dtype, encoding.is_four_bit);
  for (const int32_t zero_point : encoding.zero_points) {
    if (zero_point < range.lowest || zero_point > range.highest) {
      refuse("the zero point {} is outside {}", zero_point, type_name(encoding));
    }
  }
}

Encoding int8_encoding_for(float min, float max) {
  const double low = std::min(min, 0.0F);
  const double high = std::max(max, 0.0F);
  const auto spanning = static_cast<float>((high - low) / 255);
  const float scale = std::isnormal(spanning) ? spanning : 1;
  return Encoding::int8(scale, saturated_code(std::nearbyint(-128 - low / scale), DType::kInt8));
}

std::vector<double> steps_of(const Tensor& tensor, const Encoding& encoding) {
  std::vector<double> steps(tensor.size());
  for_each_with_channel(tensor.shape(), encoding, [&](int64_t i, int64_t channel) {
    steps[i] = tensor.get(i) - (encoding.is_quantized() ? encoding.zero_point(channel) : 0);
  });
  return steps;
}

std::vector<double> reals_of(const Tensor& tensor, const Encoding& encoding) {
  std::vector<double> reals = steps_of(tensor, encoding);
  if (!encoding.is_quantized()) return reals;
  for_each_with_channel(tensor.shape(), encoding,
                        [&](int64_t i, int64_t channel) { reals[i] *= encoding.scale(channel); });
  return reals;
}

Tensor dequantized(const Tensor& tensor, const Encoding& encoding) {
  if (tensor.dtype() == DType::kFloat32) return tensor;
  const std::vector<double> reals = reals_of(tensor, encoding);
  Tensor result(DType::kFloat32, tensor.shape());
  std::copy(reals.begin(), reals.end(), result.values<float>().begin());
  return result;
}

Tensor quantized(const Tensor& tensor, const Encoding& encoding) {
  Tensor result(encoding.dtype, tensor.shape());
  for_each_with_channel(tensor.shape(), encoding, [&](int64_t i, int64_t channel) {
    const double value = tensor.get(i);
    result.set(i, encoding.is_quantized()
                      ? encoding.code_of_float(static_cast<float>(value), channel)
                      : value);
  });
  return result;
}

}  // namespace dunnock
