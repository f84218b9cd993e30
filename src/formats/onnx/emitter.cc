#include "formats/onnx/emitter.h"

#include <algorithm>

#include "core/error.h"
#include "core/files.h"

namespace dunnock::onnx {

std::string Names::claim(const std::string& wanted) {
  std::string name = wanted;
  while (name.empty() || !claims_.emplace(name, 0).second)
    name = fmt::format("{}_{}", wanted, ++claims_[wanted]);
  return name;
}

std::string Emitter::node(std::string_view type, std::vector<std::string> inputs,
                          Attributes attributes) {
  std::string output = tensor_names.claim(fmt::format("t{}", model.nodes.size()));
  model.nodes.push_back({std::string(type), std::move(inputs), {output}, std::move(attributes)});
  return output;
}

std::string Emitter::initializer(const std::string& name, std::shared_ptr<const Tensor> tensor,
                                 bool is_four_bit) {
  const std::string wanted = name.empty() ? fmt::format("c{}", model.initializers.size()) : name;
  model.initializers.push_back({tensor_names.claim(wanted), std::move(tensor), {}, is_four_bit});
  return model.initializers.back().name;
}

std::string Emitter::literal(Tensor tensor) {
  std::string& name =
      literals_[{tensor.dtype(), tensor.shape(), std::string(as_chars(tensor.bytes()))}];
  if (name.empty()) name = initializer({}, std::make_shared<const Tensor>(std::move(tensor)));
  return name;
}

std::string Emitter::integers(const std::vector<int64_t>& values) {
  return literal({{std::ssize(values)}, values});
}

std::string Emitter::scalar(double value, DType dtype) {
  Tensor tensor(dtype, {});
  tensor.set(0, value);
  return literal(std::move(tensor));
}

std::string Emitter::to_float(const std::string& stored, const Encoding& encoding) {
  if (encoding.is_quantized()) return quantization_node("DequantizeLinear", stored, encoding);
  if (encoding.dtype == DType::kFloat32) return stored;
  return node("Cast", {stored}, {{"to", int64_t{code_of(DType::kFloat32)}}});
}

std::string Emitter::value_to_float(const std::string& stored, const Value& value) {
  const Encoding& encoding = value.encoding;
  if (!encoding.has_blocks()) return to_float(stored, encoding);
  const auto add = [&](Tensor tensor, bool is_four_bit) {
    return initializer({}, std::make_shared<const Tensor>(std::move(tensor)), is_four_bit);
  };
  const Tensor scales(scale_shape(encoding, value.shape), encoding.scales);
  const Encoding half{DType::kFloat16};
  // Scales are cast, because with float16 ones DequantizeLinear would round its results to that.
  Tensor halves = quantized(scales, half);
  const std::string scale = dequantized(halves, half) == scales
                                ? to_float(add(std::move(halves), false), half)
                                : add(scales, false);
  Tensor zeros = quantized({scales.shape(), encoding.zero_points}, {encoding.dtype});
  return node("DequantizeLinear", {stored, scale, add(std::move(zeros), encoding.is_four_bit)},
              {{"axis", int64_t{encoding.axis}}, {"block_size", encoding.block_size}});
}

std::string Emitter::from_float(const std::string& real, const Encoding& encoding) {
  if (encoding.is_quantized()) return quantization_node("QuantizeLinear", real, encoding);
  if (encoding.dtype == DType::kFloat32) return real;
  return node("Cast", {real}, {{"to", int64_t{code_of(encoding.dtype)}}});
}

std::string Emitter::quantization_node(std::string_view type, const std::string& input,
                                       const Encoding& encoding) {
  const Shape shape = encoding.is_per_axis() ? Shape{std::ssize(encoding.scales)} : Shape{};
  std::vector<std::string> inputs = {input, literal({shape, encoding.scales})};
  // ONNX Runtime needs the zero points of weights even where they are 0, but not those of a bias.
  const std::vector<int32_t>& zeros = encoding.zero_points;
  if (encoding.dtype != DType::kInt32 ||
      std::count(zeros.begin(), zeros.end(), 0) != std::ssize(zeros)) {
    Tensor tensor = quantized({shape, zeros}, {encoding.dtype});
    // In its mode for processors without VNNI, it fails on int8 zero points that weights share.
    inputs.push_back(encoding.dtype == DType::kInt8
                         ? initializer({}, std::make_shared<const Tensor>(std::move(tensor)))
                         : literal(std::move(tensor)));
  }
  Attributes attributes;
  if (encoding.is_per_axis()) attributes["axis"] = int64_t{encoding.axis};
  return node(type, std::move(inputs), std::move(attributes));
}

}  // namespace dunnock::onnx
