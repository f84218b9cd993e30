#include <cfloat>
#include <cmath>

#include "formats/compose/math.h"
#include "formats/constants.h"
#include "formats/onnx/onnx_node.h"

namespace dunnock::onnx {
namespace {

using compose::apply;

template <Unary::Function kFunction>
ValueId import_unary(OnnxNode& node) {
  return apply(node.builder, kFunction, node.operand(0));
}

ValueId import_elu(OnnxNode& node) {
  return node.builder.add(Unary{Unary::kElu, node.attribute<float>("alpha", 1)}, {node.operand(0)});
}

ValueId import_selu(OnnxNode& node) {
  const Unary elu{Unary::kElu, node.attribute<float>("alpha", 1.67326319F)};
  return compose::times(node.builder, node.builder.add(elu, {node.operand(0)}),
                        node.attribute<float>("gamma", 1.05070102F));
}

ValueId import_celu(OnnxNode& node) {
  const float alpha = node.attribute<float>("alpha", 1);
  if (!(alpha > 0)) refuse("its alpha is {}, but must be positive", alpha);
  const ValueId scaled = compose::times(node.builder, node.operand(0), 1 / alpha);
  return compose::times(node.builder, node.builder.add(Unary{Unary::kElu, 1}, {scaled}), alpha);
}

ValueId import_leaky_relu(OnnxNode& node) {
  const Unary op{Unary::kLeakyRelu, node.attribute<float>("alpha", 0.01F)};
  return node.builder.add(op, {node.operand(0)});
}

ValueId import_hard_sigmoid(OnnxNode& node) {
  const Unary op{Unary::kHardSigmoid, node.attribute<float>("alpha", 0.2F),
                 node.attribute<float>("beta", 0.5F)};
  return node.builder.add(op, {node.operand(0)});
}

ValueId import_gelu(OnnxNode& node) {
  const auto function = node.choice<Unary::Function>(
      "approximate", {{"none", Unary::kGelu}, {"tanh", Unary::kGeluTanh}});
  return apply(node.builder, function, node.operand(0));
}

ValueId import_swish(OnnxNode& node) {
  const float alpha = node.attribute<float>("alpha", 1);
  const ValueId x = node.operand(0);
  if (alpha == 1) return apply(node.builder, Unary::kSilu, x);
  const ValueId gate = apply(node.builder, Unary::kSigmoid, compose::times(node.builder, x, alpha));
  return apply(node.builder, Binary::kMul, x, gate);
}

ValueId import_mish(OnnxNode& node) {
  const ValueId softplus = apply(node.builder, Unary::kSoftplus, node.operand(0));
  return apply(node.builder, Binary::kMul, node.operand(0),
               apply(node.builder, Unary::kTanh, softplus));
}

ValueId import_softsign(OnnxNode& node) {
  Builder& builder = node.builder;
  const ValueId magnitude = apply(builder, Unary::kAbs, node.operand(0));
  return apply(builder, Binary::kDiv, node.operand(0),
               apply(builder, Binary::kAdd, magnitude, builder.scalar(1)));
}

ValueId import_relu(OnnxNode& node) {
  return node.builder.add(Identity{}, {node.input(0)}, std::nullopt, {.min = node.element(1)});
}

ValueId import_clip(OnnxNode& node) {
  Builder& builder = node.builder;
  const auto is_computed = [&](size_t i) {
    return node.has(i) && !builder[node.input(i)].is_constant();
  };
  if (is_computed(1) || is_computed(2)) {
    ValueId x = node.operand(0);
    if (node.has(1)) x = apply(builder, Binary::kMax, x, node.operand(1));
    return node.has(2) ? apply(builder, Binary::kMin, x, node.operand(2)) : x;
  }
  Clamp clamp{node.has(1) ? node.element(1) : node.attribute<float>("min", -INFINITY),
              node.has(2) ? node.element(2) : node.attribute<float>("max", INFINITY)};
  // Some exporters write the ends of float32 for "no bound".
  if (clamp.min == -FLT_MAX) clamp.min = -INFINITY;
  if (clamp.max == FLT_MAX) clamp.max = INFINITY;
  clamp.min = std::min(clamp.min, clamp.max);
  return builder.add(Identity{}, {node.input(0)}, std::nullopt, clamp);
}

template <Binary::Function kFunction>
ValueId import_binary(OnnxNode& node) {
  if (node.flag("broadcast")) refuse("the broadcast attribute of opset 6 is not supported");
  return apply(node.builder, kFunction, node.operand(0), node.operand(1));
}

template <Binary::Function kFunction>
ValueId import_variadic(OnnxNode& node) {
  ValueId result = node.operand(0);
  for (size_t i = 1; i < node.input_count(); ++i) {
    result = apply(node.builder, kFunction, result, node.operand(i));
  }
  return result;
}

ValueId import_mean(OnnxNode& node) {
  const ValueId sum = import_variadic<Binary::kAdd>(node);
  return compose::times(node.builder, sum, 1 / static_cast<float>(node.input_count()));
}

ValueId import_identity(OnnxNode& node) { return node.input(0); }

ValueId import_dropout(OnnxNode& node) {
  if (node.has(2) && node.number(2) != 0) {
    refuse("it is in training mode; export the model after model.eval()");
  }
  return node.input(0);
}

bool is_float(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat16; }

ValueId cast(Builder& builder, ValueId x, DType to) {
  const Value value = builder[x];
  if (value.is_constant()) {
    // Weights stay as small as they came.
    return is_real_constant(value) && to == DType::kFloat32
               ? x
               : builder.add(Identity{}, {x}, Encoding{to});
  }
  const DType from = value.encoding.dtype;
  if (from == to || (is_float(from) && is_float(to))) return x;
  // ONNX wraps integers that do not fit, where the graph would saturate.
  if (!is_float(from) && !is_float(to) && (size_of(to) <= size_of(from) || value.is_quantized())) {
    refuse("a cast from {} to {} is supported only for constants", name_of(from), name_of(to));
  }
  if (value.is_quantized()) return dequantize(builder, x, {from, {1}, {0}});
  return builder.add(Identity{}, {x}, is_float(to) ? Encoding{} : Encoding{to});
}

ValueId import_cast(OnnxNode& node) {
  const int64_t code = node.attribute<int64_t>("to");
  return cast(node.builder, node.input(0),
              code == kDoubleCode ? DType::kFloat32 : dtype_of_code(code));
}

ValueId import_cast_like(OnnxNode& node) {
  return cast(node.builder, node.input(0), node.dtype(1));
}

}  // namespace

Importers elementwise_importers() {
  return {
      {"Abs", import_unary<Unary::kAbs>},
      {"Add", import_binary<Binary::kAdd>},
      {"Cast", import_cast},
      {"CastLike", import_cast_like},
      {"Ceil", import_unary<Unary::kCeil>},
      {"Celu", import_celu},
      {"Clip", import_clip},
      {"Cos", import_unary<Unary::kCos>},
      {"Div", import_binary<Binary::kDiv>},
      {"Dropout", import_dropout},
      {"Elu", import_elu},
      {"Erf", import_unary<Unary::kErf>},
      {"Exp", import_unary<Unary::kExp>},
      {"Floor", import_unary<Unary::kFloor>},
      {"Gelu", import_gelu},
      {"HardSigmoid", import_hard_sigmoid},
      {"HardSwish", import_unary<Unary::kHardSwish>},
      {"Identity", import_identity},
      {"LeakyRelu", import_leaky_relu},
      {"Log", import_unary<Unary::kLog>},
      {"Max", import_variadic<Binary::kMax>},
      {"Mean", import_mean},
      {"Min", import_variadic<Binary::kMin>},
      {"Mish", import_mish},
      {"Mul", import_binary<Binary::kMul>},
      {"Neg", import_unary<Unary::kNeg>},
      {"Pow", import_binary<Binary::kPow>},
      {"PRelu", import_binary<Binary::kPRelu>},
      {"Reciprocal", import_unary<Unary::kReciprocal>},
      {"Relu", import_relu},
      {"Selu", import_selu},
      {"Sigmoid", import_unary<Unary::kSigmoid>},
      {"Sin", import_unary<Unary::kSin>},
      {"Softplus", import_unary<Unary::kSoftplus>},
      {"Softsign", import_softsign},
      {"Sqrt", import_unary<Unary::kSqrt>},
      {"Sub", import_binary<Binary::kSub>},
      {"Sum", import_variadic<Binary::kAdd>},
      {"Swish", import_swish},
      {"Tanh", import_unary<Unary::kTanh>},
  };
}

}  // namespace dunnock::onnx
