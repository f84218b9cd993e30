// What ONNX Runtime's optimizer and quantizer fuse, taken apart again.
#include <algorithm>

#include "formats/compose/linear.h"
#include "formats/compose/math.h"
#include "formats/compose/selection.h"
#include "formats/constants.h"
#include "formats/onnx/onnx_node.h"

namespace dunnock::onnx {
namespace {

using compose::apply;

ValueId plus_optional(OnnxNode& node, ValueId x, size_t index) {
  return node.has(index) ? apply(node.builder, Binary::kAdd, x, node.operand(index)) : x;
}

/// The operator that the attribute "activation" names, with its parameters in their usual order.
ValueId activated(OnnxNode& node, ValueId x, const std::vector<float>& parameters) {
  const auto type = node.attribute<std::string>("activation", "");
  if (type.empty()) return x;
  Attributes attributes;
  if (!parameters.empty()) attributes[type == "Clip" ? "min" : "alpha"] = parameters[0];
  if (parameters.size() > 1) attributes[type == "Clip" ? "max" : "beta"] = parameters[1];
  if (type == "Selu" && parameters.size() > 1) attributes["gamma"] = parameters[1];
  return node.import_as(type, {x}, attributes);
}

ValueId import_fused_conv(OnnxNode& node) {
  const ValueId x = node.import_as("Conv", {node.input(0), node.input(1), node.optional(2)},
                                   node.proto.attributes);
  return activated(node, plus_optional(node, x, 3),
                   node.attribute<std::vector<float>>("activation_params", {}));
}

ValueId import_fused_gemm(OnnxNode& node) {
  const ValueId x = node.import_as("Gemm", {node.input(0), node.input(1), node.optional(2)},
                                   node.proto.attributes);
  std::vector<float> parameters;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (node.has_attribute(name)) parameters.push_back(node.attribute<float>(name));
  }
  return activated(node, x, parameters);
}

ValueId import_fused_matmul(OnnxNode& node) {
  Builder& builder = node.builder;
  const auto side = [&](size_t index, const std::string& letter) {
    ValueId x = node.operand(index);
    if (builder.rank(x) < 2) return x;
    if (node.flag("transBatch" + letter)) {
      compose::Integers order = compose::axes_from(0, builder.rank(x));
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
      x = compose::transpose(builder, x, order);
    }
    return node.flag("trans" + letter) ? compose::transpose_matrices(builder, x) : x;
  };
  const ValueId left = side(0, "A");
  const ValueId product = compose::matmul(builder, left, side(1, "B"));
  return compose::times(builder, product, node.attribute<float>("alpha", 1));
}

ValueId import_dynamic_matmul(OnnxNode& node) {
  const ValueId weights = dequantize_dynamic(node, node.input(1), node.input(2), node.optional(3));
  return plus_optional(node, compose::matmul(node.builder, node.operand(0), weights), 4);
}

ValueId import_matmul_to_float(OnnxNode& node) {
  const ValueId left = dequantize_dynamic(node, node.input(0), node.input(2), node.optional(4));
  const ValueId right = dequantize_dynamic(node, node.input(1), node.input(3), node.optional(5));
  return plus_optional(node, compose::matmul(node.builder, left, right), 6);
}

template <Unary::Function kFunction>
ValueId import_biased_gelu(OnnxNode& node) {
  return apply(node.builder, kFunction, plus_optional(node, node.operand(0), 1));
}

ValueId import_quick_gelu(OnnxNode& node) {
  return node.import_as("Swish", {node.input(0)},
                        {{"alpha", node.attribute<float>("alpha", 1.702F)}});
}

ValueId layer_norm(OnnxNode& node, std::string_view type, SourceNode::Inputs inputs) {
  return node.import_as(type, std::move(inputs),
                        {{"epsilon", node.attribute<float>("epsilon", 1e-12F)}});
}

/// Its fourth output is the sum, and the two before it serve training.
template <bool kIsSimplified>
ValueId import_skip_layer_norm(OnnxNode& node) {
  const ValueId sum =
      plus_optional(node, plus_optional(node, node.operand(0), kIsSimplified ? 3 : 4), 1);
  const ValueId result = kIsSimplified ? layer_norm(node, "RMSNormalization", {sum, node.input(2)})
                                       : layer_norm(node, "LayerNormalization",
                                                    {sum, node.input(2), node.optional(3)});
  if (node.gives(1) || node.gives(2)) refuse("its outputs for training are not supported");
  return node.results({result, sum, sum, sum});
}

ValueId import_embed_layer_norm(OnnxNode& node) {
  Builder& builder = node.builder;
  const Shape ids = node.shape(0);
  if (ids.size() != 2) refuse("its input {} must have two axes", to_string(ids));
  ValueId sum = compose::take(builder, node.operand(2), 0, node.input(0));
  sum = apply(builder, Binary::kAdd, sum,
              node.has(8) ? compose::take(builder, node.operand(3), 0, node.input(8))
                          : compose::slice(builder, node.operand(3), 0, 0, ids[1]));
  if (node.has(1))
    sum = apply(builder, Binary::kAdd, sum,
                compose::take(builder, node.operand(4), 0, node.input(1)));
  const ValueId result =
      layer_norm(node, "LayerNormalization", {sum, node.input(5), node.input(6)});
  const ValueId lengths =
      node.has(7) ? compose::reduce(builder, node.numbers(7), Reduction::kSum, {1}, false)
                  : builder.constant(Tensor(DType::kInt32, {ids[0]}));
  return node.results({result, lengths, sum});
}

ValueId import_simplified_layer_norm(OnnxNode& node) {
  return node.import_as("RMSNormalization", {node.input(0), node.input(1)}, node.proto.attributes);
}

ValueId import_quantized_where(OnnxNode& node) {
  const auto side = [&](size_t i) {
    return node.import_as("DequantizeLinear",
                          {node.input(i), node.input(i + 1), node.input(i + 2)});
  };
  const ValueId chosen = node.import_as("Where", {node.input(0), side(1), side(4)});
  return node.import_as("QuantizeLinear", {chosen, node.input(7), node.input(8)});
}

}  // namespace

ValueId dequantize_dynamic(OnnxNode& node, ValueId codes, ValueId scale,
                           std::optional<ValueId> zero_point) {
  Builder& builder = node.builder;
  if (builder[codes].encoding.dtype != DType::kFloat32)
    return node.import_as("DequantizeLinear", {codes, scale, zero_point}, {{"axis", int64_t{-1}}});
  const bool is_one = builder[scale].is_constant() && reals_of(builder[scale]) == std::vector{1.0};
  return is_one ? codes : apply(builder, Binary::kMul, codes, scale);
}

Importers fused_importers() {
  return {
      {"SimplifiedLayerNormalization", import_simplified_layer_norm},
      {"com.microsoft.BiasGelu", import_biased_gelu<Unary::kGelu>},
      {"com.microsoft.DynamicQuantizeMatMul", import_dynamic_matmul},
      {"com.microsoft.EmbedLayerNormalization", import_embed_layer_norm},
      {"com.microsoft.FastGelu", import_biased_gelu<Unary::kGeluTanh>},
      {"com.microsoft.FusedConv", import_fused_conv},
      {"com.microsoft.FusedGemm", import_fused_gemm},
      {"com.microsoft.FusedMatMul", import_fused_matmul},
      {"com.microsoft.Gelu", import_biased_gelu<Unary::kGelu>},
      {"com.microsoft.MatMulIntegerToFloat", import_matmul_to_float},
      {"com.microsoft.QLinearWhere", import_quantized_where},
      {"com.microsoft.QuickGelu", import_quick_gelu},
      {"com.microsoft.SkipLayerNormalization", import_skip_layer_norm<false>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", import_skip_layer_norm<true>},
  };
}

}  // namespace dunnock::onnx
