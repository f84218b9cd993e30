// QuantizeLinear and DequantizeLinear, and the operators on codes. Those are imported as the float
// operator between the two, so that the passes know one form.
#include <algorithm>

#include "formats/compose/math.h"
#include "formats/constants.h"
#include "formats/onnx/onnx_node.h"

namespace dunnock::onnx {
namespace {

/// The encoding in the inputs `scale` and `scale + 1`. Several scales run along `axis` of `shape`.
Encoding stated_encoding(const OnnxNode& node, size_t scale, DType dtype, const Shape& shape,
                         int64_t axis) {
  const size_t zero_point = scale + 1;
  const std::vector<double> scales = reals_of(node.builder[node.constant(scale)]);
  if (scales.empty()) refuse("it has no scale");
  Encoding encoding{dtype, {scales.begin(), scales.end()}, std::vector<int32_t>(scales.size())};
  if (encoding.is_per_axis()) encoding.axis = resolve_axis(axis, shape.size());
  if (encoding.is_per_axis()) encoding.block_size = node.attribute<int64_t>("block_size", 0);
  if (encoding.block_size < 0 || encoding.block_size > kMaxElements)
    refuse("its block_size is {}", encoding.block_size);
  if (encoding.is_per_axis() && (encoding.has_blocks() || node.shape(scale).size() > 1) &&
      node.shape(scale) != scale_shape(encoding, shape)) {
    refuse("its scales are {}, but {} with a block_size of {} on axis {} takes {}",
           to_string(node.shape(scale)), to_string(shape), encoding.block_size, encoding.axis,
           to_string(scale_shape(encoding, shape)));
  }
  if (node.has(zero_point)) {
    const Tensor& zeros = node.tensor(zero_point);
    if (zeros.dtype() != dtype)
      refuse("its zero point is {}, but its codes are {}", name_of(zeros.dtype()), name_of(dtype));

    const Tensor wide = quantized(zeros, {DType::kInt32});
    encoding.zero_points.assign(wide.values<int32_t>().begin(), wide.values<int32_t>().end());
    if (wide.size() == 1) encoding.zero_points.resize(scales.size(), encoding.zero_points.front());
  }
  if (!encoding.has_blocks()) check_encoding(encoding, shape);
  return encoding;
}

/// uint16 is read as int32. An activation holds such codes as int16, with the same real values.
Encoding signed_if_wide(Encoding encoding) {
  if (encoding.dtype != DType::kInt32) return encoding;
  encoding.dtype = DType::kInt16;
  for (int32_t& zero_point : encoding.zero_points)
    zero_point = std::clamp(zero_point, 0, UINT16_MAX) + INT16_MIN;
  return encoding;
}

/// Input `index`, dequantized by the two inputs after it.
ValueId dequantized_input(OnnxNode& node, size_t index, int64_t axis = 1) {
  const ValueId codes = node.input(index);
  const DType dtype = node.builder[codes].encoding.dtype;
  if (dtype == DType::kInt16 && node.has(index + 2) && node.dtype(index + 2) == DType::kInt32) {
    return dequantize(
        node.builder, codes,
        signed_if_wide(stated_encoding(node, index + 1, DType::kInt32, node.shape(index), axis)));
  }
  return dequantize(node.builder, codes,
                    stated_encoding(node, index + 1, dtype, node.shape(index), axis));
}

void expect_one_scale(const Encoding& encoding) {
  if (encoding.is_per_axis()) refuse("a scale for each channel is supported only for constants");
}

/// What a node quantizes to, as an encoding with no scale.
Encoding code_type(const OnnxNode& node, size_t zero_point) {
  if (node.has(zero_point)) {
    const Encoding& zeros = node.builder[node.constant(zero_point)].encoding;
    return {.dtype = zeros.dtype, .is_four_bit = zeros.is_four_bit};
  }
  const auto stated = node.attribute<int64_t>("output_dtype", 0);
  if (stated == kInt4Code) return {.dtype = DType::kInt8, .is_four_bit = true};
  if (stated == kUint4Code) return {.dtype = DType::kUint8, .is_four_bit = true};
  return {stated != 0 ? dtype_of_code(stated) : DType::kUint8};
}

/// `x` quantized by the inputs `scale` and `scale + 1`.
ValueId quantize_by(OnnxNode& node, ValueId x, size_t scale, int64_t axis = 1) {
  Builder& builder = node.builder;
  const Encoding codes = code_type(node, scale + 1);
  const DType dtype = codes.dtype;
  Encoding encoding = stated_encoding(node, scale, dtype, builder.shape(x), axis);
  encoding.is_four_bit = codes.is_four_bit;
  check_encoding(encoding, builder.shape(x));
  if (const Value& value = builder[x]; value.is_constant()) {
    expect_finite(value, Identity{});
    const Tensor reals = dequantized(*value.constant, value.encoding);
    return builder.constant(constant_value(value.name, quantized(reals, encoding), codes));
  }
  if (codes.is_four_bit) refuse("activations quantized to four bits are not supported");
  expect_one_scale(encoding);
  return builder.add(Identity{}, {x}, signed_if_wide(encoding));
}

ValueId import_quantize(OnnxNode& node) {
  return quantize_by(node, node.operand(0), 1, node.attribute<int64_t>("axis", 1));
}

ValueId import_dequantize(OnnxNode& node) {
  return dequantized_input(node, 0, node.attribute<int64_t>("axis", 1));
}

/// Imports a float operator with this node's attributes.
ValueId float_form(OnnxNode& node, std::string_view type, SourceNode::Inputs inputs) {
  if (node.flag("channels_last")) refuse("channels_last is not supported");
  return node.import_as(type, std::move(inputs), node.proto.attributes);
}

/// The int32 bias of a layer whose inputs and weights have their scales at 1 and 4.
std::optional<ValueId> dequantized_bias(OnnxNode& node, size_t index) {
  if (!node.has(index)) return std::nullopt;
  const std::vector<double> scales = reals_of(node.builder[node.constant(4)]);
  Encoding encoding = bias_encoding({.scales = {static_cast<float>(node.number(1))}},
                                    {.scales = {scales.begin(), scales.end()}});
  if (encoding.is_per_axis()) encoding.axis = resolve_axis(-1, node.shape(index).size());
  return dequantize(node.builder, node.constant(index), encoding);
}

ValueId import_quantized_conv(OnnxNode& node) {
  const SourceNode::Inputs inputs = {dequantized_input(node, 0), dequantized_input(node, 3, 0),
                                     dequantized_bias(node, 8)};
  return quantize_by(node, float_form(node, "Conv", inputs), 6);
}

ValueId import_quantized_gemm(OnnxNode& node) {
  if (node.attribute<float>("alpha", 1) != 1) refuse("an alpha other than 1 is not supported");
  const SourceNode::Inputs inputs = {dequantized_input(node, 0),
                                     dequantized_input(node, 3, node.flag("transB") ? 0 : 1),
                                     dequantized_bias(node, 6)};
  const ValueId result = float_form(node, "Gemm", inputs);
  return node.has(7) ? quantize_by(node, result, 7) : result;
}

/// "Add" for QLinearAdd.
std::string_view float_type(const OnnxNode& node) {
  return std::string_view(node.proto.type).substr(std::string_view("QLinear").size());
}

ValueId import_quantized_unary(OnnxNode& node) {
  return quantize_by(node, float_form(node, float_type(node), {dequantized_input(node, 0)}), 3);
}

ValueId import_quantized_binary(OnnxNode& node) {
  const SourceNode::Inputs inputs = {dequantized_input(node, 0), dequantized_input(node, 3, -1)};
  return quantize_by(node, float_form(node, float_type(node), inputs), 6);
}

ValueId import_quantized_concat(OnnxNode& node) {
  SourceNode::Inputs parts;
  for (size_t i = 2; i < node.input_count(); i += 3) parts.emplace_back(dequantized_input(node, i));
  return quantize_by(node, float_form(node, "Concat", parts), 0);
}

/// Dynamic quantization picks a scale for each input as it arrives. We leave such activations in
/// float, as "codes" with the scale 1, which makes the model one with int8 weights.
ValueId import_dynamic_quantize(OnnxNode& node) {
  return node.results(
      {node.operand(0), node.builder.scalar(1), node.builder.constant(Tensor(DType::kUint8, {}))});
}

/// MatMulInteger and ConvInteger. The file multiplies their results by the scales.
ValueId integer_product(OnnxNode& node, std::string_view type, int64_t weight_axis) {
  Builder& builder = node.builder;
  if (node.dtype(0) != DType::kFloat32) refuse("it is supported only after DynamicQuantizeLinear");
  if (node.dtype(1) == DType::kFloat32)
    return float_form(node, type, {node.input(0), node.input(1)});
  const ValueId ones =
      compose::expand(builder, builder.scalar(1), node.has(3) ? node.shape(3) : Shape{});
  OnnxNode weights(builder, {node.constant(1), ones, node.optional(3)}, node.proto, node.opset);
  return float_form(node, type, {node.input(0), dequantized_input(weights, 0, weight_axis)});
}

ValueId import_integer_conv(OnnxNode& node) { return integer_product(node, "Conv", 0); }
ValueId import_integer_matmul(OnnxNode& node) { return integer_product(node, "MatMul", -1); }

}  // namespace

ValueId dequantize(Builder& builder, ValueId codes, const Encoding& encoding) {
  if (Value value = builder[codes]; value.is_constant()) {
    if (value.is_quantized() || value.encoding.dtype != encoding.dtype) {
      refuse("'{}' is {}, but must be plain {}", value.name, to_string(value.encoding),
             name_of(encoding.dtype));
    }
    if (encoding.has_blocks()) {
      Encoding blocks = encoding;
      blocks.is_four_bit = value.encoding.is_four_bit;
      return builder.constant(with_blocks(std::move(value), std::move(blocks)));
    }
    // Without blocks, four-bit codes serve as 8-bit ones, which every back end takes.
    value.encoding = encoding;
    return builder.constant(std::move(value));
  }
  expect_one_scale(encoding);
  if (size_of(encoding.dtype) <= 2) builder.adopt_encoding(codes, encoding);
  const Encoding held = builder[codes].encoding;
  const ValueId reals = builder.add(Identity{}, {codes}, Encoding{});
  if (held == encoding) return reals;

  // The codes were made with another scale than they are now read with, or with none.
  const float held_scale = held.is_quantized() ? held.scale() : 1;
  const int64_t steps =
      int64_t{held.is_quantized() ? held.zero_point() : 0} - encoding.zero_point();
  const ValueId shifted = compose::apply(builder, Binary::kAdd, reals,
                                         builder.scalar(static_cast<float>(steps) * held_scale));
  return compose::times(builder, shifted, encoding.scale() / held_scale);
}

Importers quantization_importers() {
  return {
      {"ConvInteger", import_integer_conv},
      {"DequantizeLinear", import_dequantize},
      {"DynamicQuantizeLinear", import_dynamic_quantize},
      {"MatMulInteger", import_integer_matmul},
      {"QLinearConv", import_quantized_conv},
      {"QLinearMatMul", import_quantized_binary},
      {"QuantizeLinear", import_quantize},
      {"com.microsoft.DequantizeLinear", import_dequantize},
      {"com.microsoft.MatMulNBits", import_matmul_nbits},
      {"com.microsoft.QGemm", import_quantized_gemm},
      {"com.microsoft.QLinearAdd", import_quantized_binary},
      {"com.microsoft.QLinearAveragePool", import_quantized_unary},
      {"com.microsoft.QLinearConcat", import_quantized_concat},
      {"com.microsoft.QLinearGlobalAveragePool", import_quantized_unary},
      {"com.microsoft.QLinearLeakyRelu", import_quantized_unary},
      {"com.microsoft.QLinearMul", import_quantized_binary},
      {"com.microsoft.QLinearReduceMean", import_quantized_unary},
      {"com.microsoft.QLinearSigmoid", import_quantized_unary},
      {"com.microsoft.QLinearSoftmax", import_quantized_unary},
      {"com.microsoft.QuantizeLinear", import_quantize},
  };
}

}  // namespace dunnock::onnx
