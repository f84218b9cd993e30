#include <numbers>

#include "formats/compose/math.h"
#include "formats/compose/selection.h"
#include "formats/tflite/tflite_node.h"

namespace dunnock::tflite {
namespace {

using compose::apply;

template <typename Operator>
ValueId import_function(TfliteNode& node, Operator op) {
  const bool gives_bools = op.facts().kind == FunctionFacts::kPredicate;
  std::vector<ValueId> inputs;
  for (size_t i = 0; i < (std::is_same_v<Operator, Unary> ? 1 : 2); ++i)
    inputs.push_back(gives_bools ? node.real(i) : node.operand(i));
  return gives_bools ? node.builder.add(op, inputs) : node.add(op, inputs);
}

ValueId import_not_equal(TfliteNode& node) {
  return apply(node.builder, Unary::kNot, import_function(node, Binary{Binary::kEqual}));
}

ValueId import_floor_mod(TfliteNode& node) { return import_function(node, Binary{Binary::kMod}); }

ValueId import_floor_div(TfliteNode& node) {
  Builder& builder = node.builder;
  const ValueId a = node.real(0);
  const ValueId b = node.real(1);
  if (!builder[a].is_plain_integer())
    return apply(builder, Unary::kFloor, apply(builder, Binary::kDiv, a, b));
  return apply(builder, Binary::kDiv,
               apply(builder, Binary::kSub, a, apply(builder, Binary::kMod, a, b)), b);
}

ValueId import_atan2(TfliteNode& node) {
  Builder& builder = node.builder;
  const ValueId y = node.real(0);
  const ValueId x = node.real(1);
  const ValueId zero = builder.scalar(0);
  const auto choose = [&](Binary::Function test, ValueId tested, ValueId if_true,
                          ValueId if_false) {
    return compose::where(builder, apply(builder, test, tested, zero), if_true, if_false);
  };
  const ValueId slope = choose(Binary::kEqual, y, zero, apply(builder, Binary::kDiv, y, x));
  const ValueId angle = apply(builder, Unary::kAtan, slope);
  const ValueId half_turn = builder.scalar(std::numbers::pi_v<float>);
  const ValueId turn = choose(Binary::kLess, y, apply(builder, Unary::kNeg, half_turn), half_turn);
  return choose(Binary::kLess, x, apply(builder, Binary::kAdd, angle, turn), angle);
}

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

template <Binary::Function kFunction, typename Options>
ValueId import_arithmetic(TfliteNode& node) {
  return activated(node, node.options<Options>().activation(), [&](Clamp clamp) {
    return node.add(Binary{kFunction}, {node.operand(0), node.operand(1)}, clamp);
  });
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
  // A cast takes codes for numbers.
  const Encoding from = node.builder[node.input(0)].encoding;
  if (node.encoding.is_quantized())
    refuse("a cast from {} to {} is not supported", to_string(from), to_string(node.encoding));
  Builder& builder = node.builder;
  ValueId x = node.input(0);
  if (from.is_quantized()) {
    x = apply(builder, Unary::kRound, compose::times(builder, node.real(0), 1 / from.scale()));
    x = apply(builder, Binary::kAdd, x, builder.scalar(static_cast<float>(from.zero_point())));
  }
  return compose::cast(builder, x, node.encoding.dtype);
}

}  // namespace

Importers elementwise_importers() {
  Importers importers = {
      {"ADD", import_arithmetic<Binary::kAdd, schema::AddOptions>},
      {"ADD_N", import_add_n},
      {"ATAN2", import_atan2},
      {"CAST", import_cast},
      {"DENSIFY", import_conversion},
      {"DEQUANTIZE", import_conversion},
      {"DIV", import_arithmetic<Binary::kDiv, schema::DivOptions>},
      {"FLOOR_DIV", import_floor_div},
      {"FLOOR_MOD", import_floor_mod},
      {"GELU", import_gelu},
      {"LEAKY_RELU", import_leaky_relu},
      {"MUL", import_arithmetic<Binary::kMul, schema::MulOptions>},
      {"NOT_EQUAL", import_not_equal},
      {"QUANTIZE", import_conversion},
      {"RELU", import_relu<schema::Activation::RELU>},
      {"RELU6", import_relu<schema::Activation::RELU6>},
      {"RELU_0_TO_1", import_relu_0_to_1},
      {"RELU_N1_TO_1", import_relu<schema::Activation::RELU_N1_TO_1>},
      {"RSQRT", import_rsqrt},
      {"SQUARE", import_square},
      {"SQUARED_DIFFERENCE", import_squared_difference},
      {"SUB", import_arithmetic<Binary::kSub, schema::SubOptions>},
  };
  const auto add_functions = [&](const auto& functions) {
    for (const auto& op : functions) {
      if (op.facts().tflite_name.empty()) continue;
      importers.emplace_back(op.facts().tflite_name,
                             [op](TfliteNode& node) { return import_function(node, op); });
    }
  };
  add_functions(Unary::all());
  add_functions(Binary::all());
  return importers;
}

}  // namespace dunnock::tflite
