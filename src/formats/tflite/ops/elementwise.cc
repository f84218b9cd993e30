#include "formats/compose/math.h"
#include "formats/tflite/tflite_node.h"

namespace dunnock::tflite {
namespace {

template <Unary::Function kFunction>
ValueId import_unary(TfliteNode& node) {
  return node.add(Unary{kFunction}, {node.operand(0)});
}

ValueId import_elu(TfliteNode& node) { return node.add(Unary{Unary::kElu, 1}, {node.operand(0)}); }

ValueId import_leaky_relu(TfliteNode& node) {
  return node.add(Unary{Unary::kLeakyRelu, node.options<schema::LeakyReluOptions>().alpha()},
                  {node.operand(0)});
}

ValueId import_gelu(TfliteNode& node) {
  const bool is_approximate = node.options<schema::GeluOptions>().approximate();
  return node.add(Unary{is_approximate ? Unary::kGeluTanh : Unary::kGelu}, {node.operand(0)});
}

ValueId import_rsqrt(TfliteNode& node) {
  return node.add(Binary{Binary::kPow}, {node.operand(0), node.builder.scalar(-0.5F)});
}

ValueId import_square(TfliteNode& node) {
  return node.add(Binary{Binary::kMul}, {node.operand(0), node.operand(0)});
}

template <schema::Activation kActivation>
ValueId import_relu(TfliteNode& node) {
  return node.add(Identity{}, {node.operand(0)}, clamp_of(kActivation));
}

ValueId import_relu_0_to_1(TfliteNode& node) {
  return node.add(Identity{}, {node.operand(0)}, {0, 1});
}

template <Binary::Function kFunction>
ValueId import_binary(TfliteNode& node) {
  return node.add(Binary{kFunction}, {node.operand(0), node.operand(1)});
}

template <Binary::Function kFunction, typename Options>
ValueId import_arithmetic(TfliteNode& node) {
  return node.add(Binary{kFunction}, {node.operand(0), node.operand(1)},
                  clamp_of(node.options<Options>().activation()));
}

ValueId import_add_n(TfliteNode& node) {
  ValueId sum = node.real(0);
  for (size_t i = 1; i < node.input_count(); ++i)
    sum = compose::apply(node.builder, Binary::kAdd, sum, node.real(i));
  return sum;
}

ValueId import_squared_difference(TfliteNode& node) {
  const ValueId a = node.real(0);
  return compose::square(node.builder, compose::apply(node.builder, Binary::kSub, a, node.real(1)));
}

/// Every result is converted to its tensor's encoding, which is all that these operators do.
ValueId import_conversion(TfliteNode& node) { return node.input(0); }

ValueId import_cast(TfliteNode& node) {
  // A cast takes codes for numbers, and wraps where the graph would saturate.
  const Value& x = node.builder[node.input(0)];
  if (x.is_quantized() || node.encoding.is_quantized() ||
      (!x.is_constant() && node.encoding != Encoding{})) {
    refuse("a cast from {} to {} is not supported", to_string(x.encoding),
           to_string(node.encoding));
  }
  return node.input(0);
}

}  // namespace

Importers elementwise_importers() {
  return {
      {"ABS", import_unary<Unary::kAbs>},
      {"ADD", import_arithmetic<Binary::kAdd, schema::AddOptions>},
      {"ADD_N", import_add_n},
      {"CAST", import_cast},
      {"CEIL", import_unary<Unary::kCeil>},
      {"COS", import_unary<Unary::kCos>},
      {"DEQUANTIZE", import_conversion},
      {"DIV", import_arithmetic<Binary::kDiv, schema::DivOptions>},
      {"ELU", import_elu},
      {"EXP", import_unary<Unary::kExp>},
      {"FLOOR", import_unary<Unary::kFloor>},
      {"GELU", import_gelu},
      {"HARD_SWISH", import_unary<Unary::kHardSwish>},
      {"LEAKY_RELU", import_leaky_relu},
      {"LOG", import_unary<Unary::kLog>},
      {"LOGISTIC", import_unary<Unary::kSigmoid>},
      {"MAXIMUM", import_binary<Binary::kMax>},
      {"MINIMUM", import_binary<Binary::kMin>},
      {"MUL", import_arithmetic<Binary::kMul, schema::MulOptions>},
      {"NEG", import_unary<Unary::kNeg>},
      {"POW", import_binary<Binary::kPow>},
      {"PRELU", import_binary<Binary::kPRelu>},
      {"QUANTIZE", import_conversion},
      {"RELU", import_relu<schema::Activation::RELU>},
      {"RELU6", import_relu<schema::Activation::RELU6>},
      {"RELU_0_TO_1", import_relu_0_to_1},
      {"RELU_N1_TO_1", import_relu<schema::Activation::RELU_N1_TO_1>},
      {"RSQRT", import_rsqrt},
      {"SIN", import_unary<Unary::kSin>},
      {"SQRT", import_unary<Unary::kSqrt>},
      {"SQUARE", import_square},
      {"SQUARED_DIFFERENCE", import_squared_difference},
      {"SUB", import_arithmetic<Binary::kSub, schema::SubOptions>},
      {"TANH", import_unary<Unary::kTanh>},
  };
}

}  // namespace dunnock::tflite
