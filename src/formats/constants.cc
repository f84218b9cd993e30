#include "formats/constants.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace dunnock {
namespace {

/// Whether a transposition moves nothing but axes of size 1, as for a pointwise convolution.
bool keeps_element_order(const Shape& shape, std::vector<int> permutation) {
  std::erase_if(permutation, [&](int axis) { return shape[axis] == 1; });
  return std::is_sorted(permutation.begin(), permutation.end());
}

std::optional<int> same_axis_in(const Shape& to, const Shape& from, int axis) {
  for (int candidate = 0; candidate < std::ssize(to); ++candidate) {
    if (to[candidate] == from[axis] && extent(to, 0, candidate) == extent(from, 0, axis)) {
      return candidate;
    }
  }
  return std::nullopt;
}

/// Turns the range of codes around in each block whose `stated` scale is negative, and gives one of
/// 0 its zero point throughout.
Tensor mirror_blocks(const Tensor& codes, Encoding& encoding, const std::vector<float>& stated) {
  const CodeRange range = encoding.codes();
  Encoding signs = encoding;
  for (size_t block = 0; block < stated.size(); ++block) {
    signs.scales[block] = static_cast<float>((stated[block] > 0) - (stated[block] < 0));
    int32_t& zero_point = encoding.zero_points[block];
    if (stated[block] < 0) zero_point = range.lowest + range.highest - zero_point;
  }
  Encoding steps = encoding;
  std::ranges::fill(steps.scales, 1);
  return quantized(dequantized(codes, signs), steps);
}

}  // namespace

Value constant_value(std::string name, Tensor tensor, Encoding encoding) {
  encoding.dtype = tensor.dtype();
  const auto shared = std::make_shared<const Tensor>(std::move(tensor));
  return {std::move(name), shared->shape(), std::move(encoding), shared};
}

Value with_blocks(Value codes, Encoding encoding) {
  encoding.dtype = codes.encoding.dtype;
  const std::vector<float> stated = encoding.scales;
  for (float& scale : encoding.scales) scale = scale == 0 ? 1 : std::abs(scale);
  check_encoding(encoding, codes.shape);
  if (encoding.scales != stated)
    codes.constant =
        std::make_shared<const Tensor>(mirror_blocks(*codes.constant, encoding, stated));
  if (!encoding.is_per_axis()) encoding = {encoding.dtype, encoding.scales, encoding.zero_points};
  codes.encoding = std::move(encoding);
  return codes;
}

Value reshaped(const Value& constant, const Shape& shape) {
  Tensor tensor = *constant.constant;
  Encoding encoding = constant.encoding;
  if (encoding.is_per_axis()) {
    if (const std::optional<int> axis = same_axis_in(shape, constant.shape, encoding.axis)) {
      encoding.axis = *axis;
    } else {
      tensor = dequantized(tensor, std::exchange(encoding, {}));
    }
  }
  tensor.reshape(shape);
  return constant_value(constant.name, std::move(tensor), std::move(encoding));
}

Value transposed(const Value& constant, const std::vector<int>& permutation) {
  if (keeps_element_order(constant.shape, permutation)) {
    return reshaped(constant, transposed_view(constant.shape, permutation).shape);
  }
  Encoding encoding = constant.encoding;
  if (encoding.has_blocks()) {
    const StridedView view = transposed_view(scale_shape(encoding, constant.shape), permutation);
    view.for_each([&](int64_t to, int64_t from) {
      encoding.scales[to] = constant.encoding.scales[from];
      encoding.zero_points[to] = constant.encoding.zero_points[from];
    });
  }
  if (encoding.is_per_axis()) {
    encoding.axis =
        std::find(permutation.begin(), permutation.end(), encoding.axis) - permutation.begin();
  }
  return constant_value(constant.name, transposed(*constant.constant, permutation), encoding);
}

Value TransposedConstants::get(const Value& constant, const std::vector<int>& permutation) {
  Entry& entry = entries_[{constant.constant.get(), permutation}];
  if (!entry.source.is_constant() || entry.source.encoding != constant.encoding)
    entry = {constant, transposed(constant, permutation)};
  entry.result.name = constant.name;
  return entry.result;
}

bool is_real_constant(const Value& value) {
  const DType dtype = value.encoding.dtype;
  return value.is_constant() &&
         (value.is_quantized() || dtype == DType::kFloat32 || dtype == DType::kFloat16);
}

std::vector<int64_t> integers_in(const Tensor& tensor) {
  if (tensor.dtype() == DType::kInt32)
    return {tensor.values<int32_t>().begin(), tensor.values<int32_t>().end()};
  return {tensor.values<int64_t>().begin(), tensor.values<int64_t>().end()};
}

std::vector<double> reals_of(const Value& constant) {
  return reals_of(*constant.constant, constant.encoding);
}

Encoding bias_encoding(const Encoding& input, const Encoding& weights) {
  Encoding encoding{DType::kInt32, weights.scales, std::vector<int32_t>(weights.scales.size())};
  for (float& scale : encoding.scales) {
    scale = std::max(scale * input.scale(), std::numeric_limits<float>::denorm_min());
  }
  return encoding;
}

}  // namespace dunnock
