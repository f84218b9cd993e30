#include <algorithm>
#include <cfloat>
#include <cmath>

#include "formats/compose/math.h"
#include "formats/compose/selection.h"
#include "formats/onnx/onnx_node.h"

namespace dunnock::onnx {
namespace {

using compose::apply;

ValueId import_function(OnnxNode& node, Unary op) {
  if (op.alpha != 0) op.alpha = node.attribute<float>("alpha", op.alpha);
  if (op.beta != 0) op.beta = node.attribute<float>("beta", op.beta);
  return node.builder.add(op, {node.numbers(0)});
}

ValueId import_function(OnnxNode& node, Binary op) {
  if (node.flag("broadcast")) refuse("the broadcast attribute of opset 6 is not supported");
  node.expect_same_type(0, 1);
  return node.builder.add(op, {node.numbers(0), node.numbers(1)});
}

ValueId import_pow(OnnxNode& node) {
  Builder& builder = node.builder;
  const ValueId base = compose::cast(builder, node.numbers(0), DType::kFloat32);
  const ValueId exponent = compose::cast(builder, node.numbers(1), DType::kFloat32);
  return compose::cast(builder, apply(builder, Binary::kPow, base, exponent), node.dtype(0));
}

ValueId import_mod(OnnxNode& node) {
  node.expect_same_type(0, 1);
  return apply(node.builder, node.flag("fmod") ? Binary::kFmod : Binary::kMod, node.numbers(0),
               node.numbers(1));
}

ValueId import_is_inf(OnnxNode& node) {
  Builder& builder = node.builder;
  const bool finds_positive = node.flag("detect_positive", true);
  const bool finds_negative = node.flag("detect_negative", true);
  ValueId x = node.operand(0);
  if (finds_negative) x = apply(builder, finds_positive ? Unary::kAbs : Unary::kNeg, x);
  return apply(builder, Binary::kGreater, x,
               builder.scalar(finds_positive || finds_negative ? FLT_MAX : INFINITY));
}

/// `value` where `x` is above the threshold, and else 0.
ValueId above(Builder& builder, ValueId x, float threshold, ValueId value) {
  const ValueId is_above = apply(builder, Binary::kGreater, x, builder.scalar(threshold));
  return compose::where(builder, is_above, value, builder.scalar(0));
}

ValueId import_thresholded_relu(OnnxNode& node) {
  return above(node.builder, node.operand(0), node.attribute<float>("alpha", 1), node.operand(0));
}

ValueId import_shrink(OnnxNode& node) {
  Builder& builder = node.builder;
  const ValueId x = node.operand(0);
  const ValueId pull =
      compose::times(builder, apply(builder, Unary::kSign, x), node.attribute<float>("bias", 0));
  const ValueId shrunk = apply(builder, Binary::kSub, x, pull);
  return above(builder, apply(builder, Unary::kAbs, x), node.attribute<float>("lambd", 0.5F),
               shrunk);
}

ValueId import_scaler(OnnxNode& node) {
  Builder& builder = node.builder;
  const auto row = [&](std::string_view name, float fallback) {
    const auto values = node.attribute<std::vector<float>>(name, {fallback});
    return builder.constant(Tensor({std::ssize(values)}, values));
  };
  const ValueId x = compose::cast(builder, node.numbers(0), DType::kFloat32);
  const ValueId centred = apply(builder, Binary::kSub, x, row("offset", 0));
  return apply(builder, Binary::kMul, centred, row("scale", 1));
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
  // A clamp's bounds are floats, which do not hold every integer.
  if (is_computed(1) || is_computed(2) || builder[node.input(0)].is_plain_integer()) {
    ValueId x = node.numbers(0);
    if (node.has(1)) x = apply(builder, Binary::kMax, x, node.numbers(1));
    return node.has(2) ? apply(builder, Binary::kMin, x, node.numbers(2)) : x;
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
ValueId import_variadic(OnnxNode& node) {
  ValueId result = node.numbers(0);
  for (size_t i = 1; i < node.input_count(); ++i) {
    node.expect_same_type(0, i);
    result = apply(node.builder, kFunction, result, node.numbers(i));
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

ValueId cast(Builder& builder, ValueId x, DType to) {
  const Value value = builder[x];
  // Activations are computed in float32, whatever the file calls them.
  if (!value.is_constant() && to == DType::kFloat16) to = DType::kFloat32;
  if (value.is_constant() || !value.is_quantized()) return compose::cast(builder, x, to);
  if (value.encoding.dtype == to) return x;
  const ValueId codes = dequantize(builder, x, {value.encoding.dtype, {1}, {0}});
  return to == DType::kFloat32 ? codes
                               : compose::cast(builder, apply(builder, Unary::kRound, codes), to);
}

ValueId import_cast(OnnxNode& node) {
  return cast(node.builder, node.input(0), dtype_of_code(node.attribute<int64_t>("to")));
}

ValueId import_cast_like(OnnxNode& node) {
  return cast(node.builder, node.input(0), node.dtype(1));
}

}  // namespace

Importers elementwise_importers() {
  Importers importers = {
      {"Cast", import_cast},
      {"CastLike", import_cast_like},
      {"Celu", import_celu},
      {"Clip", import_clip},
      {"Dropout", import_dropout},
      {"Gelu", import_gelu},
      {"Identity", import_identity},
      {"IsInf", import_is_inf},
      {"Max", import_variadic<Binary::kMax>},
      {"Mean", import_mean},
      {"Min", import_variadic<Binary::kMin>},
      {"Mish", import_mish},
      {"Mod", import_mod},
      {"Pow", import_pow},
      {"Relu", import_relu},
      {"Selu", import_selu},
      {"Shrink", import_shrink},
      {"Softsign", import_softsign},
      {"Sum", import_variadic<Binary::kAdd>},
      {"Swish", import_swish},
      {"ThresholdedRelu", import_thresholded_relu},
      {"ai.onnx.ml.Scaler", import_scaler},
  };
  const auto add_functions = [&](const auto& functions) {
    for (const auto& op : functions) {
      if (op.facts().opset == 0) continue;
      importers.emplace_back(op.name(), [op](OnnxNode& node) { return import_function(node, op); });
    }
  };
  add_functions(Unary::all());
  add_functions(Binary::all());
  return importers;
}

}  // namespace dunnock::onnx
