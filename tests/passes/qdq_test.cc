#include "graph/reference.h"
#include "tests/passes/walk.h"

namespace dunnock::testing {
namespace {

/// Scales are powers of two, so float arithmetic is exact and the folded graph must equal it.
class Qdq : public ::testing::Test {
 protected:
  ValueId round_trip(ValueId x, const Encoding& encoding = Encoding::int8(0.25F, -3)) {
    return dequantize(graph_.add_node("q", Identity{}, {x}, encoding));
  }
  ValueId dequantize(ValueId codes) {
    return graph_.add_node("dq", Identity{}, {codes}, Encoding{});
  }

  ValueId weights(Encoding encoding = {.scales = {0.125F, 0.5F}, .zero_points = {0, 0}}) {
    return graph_.add_constant("w", Tensor({2, 2}, std::vector<int8_t>{9, -4, 3, 1}),
                               std::move(encoding));
  }
  ValueId floats(float a, float b) {
    return graph_.add_constant("b", Tensor({2}, std::vector{a, b}));
  }
  ValueId dense(ValueId x, ValueId bias) {
    return graph_.add_node("y", Dense{}, {x, weights(), bias});
  }

  Graph folded(std::vector<ValueId> outputs) {
    graph_.outputs = std::move(outputs);
    return normalized({graph_, {float_builder().some_values({40, 2}, {-8, 8})}});
  }
  static std::vector<double> bias_of(const Graph& graph) {
    const Value& bias = graph[graph.nodes[1].inputs[2]];
    return reals_of(*bias.constant, bias.encoding);
  }

  Graph graph_;
  ValueId x_ = round_trip(graph_.add_input("x", {40, 2}));
};

TEST_F(Qdq, AFloatBiasBecomesInt32AndAClipAClamp) {
  const ValueId y = graph_.add_node("clip", Identity{}, {dense(x_, floats(1, -2))}, {}, {0, 6});
  const Graph graph = folded({round_trip(y)});
  ASSERT_EQ(operators(graph), "Quantize Dense Dequantize");
  EXPECT_EQ(bias_of(graph), (std::vector<double>{32, -16}));
  EXPECT_EQ(graph.nodes[1].clamp, (Clamp{0, 6}));
}

TEST_F(Qdq, AnInt32BiasIsRescaledOnlyIfItsScaleIsNotTheProduct) {
  const Encoding scales{.scales = {0.03125001F, 0.5F}, .zero_points = {0, 0}};
  const ValueId bias = graph_.add_constant("b", Tensor({2}, std::vector{INT32_MIN, 5}), scales);
  const Graph graph = folded({round_trip(dense(x_, bias))});
  ASSERT_EQ(operators(graph), "Quantize Dense Dequantize");
  EXPECT_EQ(bias_of(graph), (std::vector<double>{INT32_MIN, 20}));
}

TEST_F(Qdq, AnAddAfterAMatrixProductBecomesItsBias) {
  const ValueId y =
      graph_.add_node("add", Binary{Binary::kAdd}, {dense(x_, floats(0, 0)), floats(1, 2)});
  EXPECT_EQ(operators(folded({round_trip(y)})), "Quantize Dense Dequantize");
}

TEST_F(Qdq, ReachesAcrossDataMovement) {
  ValueId y = graph_.add_node("pad", Pad{{1, 0}, {1, 0}}, {x_});
  y = dense(graph_.add_node("reshape", Reshape{{6, 7, 2}}, {y}), floats(0, 1));
  y = graph_.add_node("transpose", Transpose{{1, 2, 0}}, {y});
  EXPECT_EQ(operators(folded({round_trip(y)})), "Quantize Pad Reshape Dense Transpose Dequantize");
}

TEST_F(Qdq, SharedAndRepeatedConversionsFold) {
  const ValueId y = dense(x_, floats(0, 1));
  const Encoding unsigned_codes{DType::kUint8, {0.5F}, {120}};
  const ValueId left = round_trip(y, unsigned_codes);
  const ValueId right = round_trip(y, unsigned_codes);
  const ValueId sum = round_trip(graph_.add_node("sum", Binary{Binary::kAdd}, {left, x_}));
  EXPECT_EQ(operators(folded({round_trip(graph_.add_node("join", Concat{1}, {sum, right}))})),
            "Quantize Dense Add Concat Dequantize");
}

TEST_F(Qdq, KeepsEveryRoundingThatTheFileHas) {
  const ValueId coarse = round_trip(dense(x_, floats(0, 1)), Encoding::int8(2, 0));
  EXPECT_EQ(operators(folded({round_trip(coarse)})), "Quantize Dense Requantize Dequantize");
}

TEST_F(Qdq, WhatCannotFoldStaysFloat) {
  const std::string unfolded = "Quantize Dequantize Dense Quantize Dequantize";
  EXPECT_EQ(operators(folded({round_trip(dense(x_, floats(1e9F, 0)))})), unfolded);
  const ValueId between_units = dense(x_, floats(0, 0.0625F));
  EXPECT_EQ(operators(folded({round_trip(between_units, Encoding::int8(0.03125F, 0))})), unfolded);
  const ValueId by_column = weights({.scales = {0.125F, 0.5F}, .zero_points = {0, 0}, .axis = 1});
  EXPECT_EQ(
      operators(folded({round_trip(graph_.add_node("y", Dense{}, {x_, by_column, floats(0, 0)}))})),
      unfolded);
  const ValueId also_output = dense(x_, floats(0, 0));
  EXPECT_EQ(operators(folded({also_output, round_trip(also_output)})), unfolded);
}

}  // namespace
}  // namespace dunnock::testing
