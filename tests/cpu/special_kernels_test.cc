// Kernels that only some shapes and patterns reach.

#include <algorithm>
#include <bit>
#include <cmath>

#include "cpu/engine.h"
#include "graph/reference.h"
#include "tests/cpu/differential.h"
#include "tests/support/case_builder.h"

namespace dunnock::testing {
namespace {

bool takes_kernel(const Case& test, std::string_view kernel) {
  const std::vector<cpu::StepInfo> steps = cpu::Engine(test.graph).steps();
  return std::any_of(steps.begin(), steps.end(),
                     [&](const cpu::StepInfo& step) { return step.kernel == kernel; });
}

bool has_int8_winograd() { return available_isas().front() != Isa::kNeon; }

TEST(Winograd, Int8GivesTheReferenceBytes) {
  for (uint64_t seed = 0; seed < seed_count(10); ++seed) {
    CaseBuilder builder(seed, {});
    const Slide y{.size = 3, .pad_before = builder.integer(0, 1), .pad_after = 1};
    const Slide x{.size = 3, .pad_before = 1, .pad_after = builder.integer(0, 1)};
    const Shape shape = {builder.integer(1, 2), 16, builder.pick({12, 20}),
                         builder.integer(32, 49)};
    const ValueId input = builder.input(shape);
    const int64_t channels = builder.integer(17, 52);
    const Case test =
        builder.finish({builder.conv(input, channels, {y, x}, 1, builder.some_clamp())});
    ASSERT_TRUE(engine_agrees(test)) << "seed " << seed;
    if (seed == 0 && has_int8_winograd()) {
      EXPECT_TRUE(takes_kernel(test, "winograd"));
    }
  }
}

TEST(Winograd, LeavesOutSumsThatItCannotRecover) {
  // 114 channels of the largest products stay below 2^25, and 115 do not.
  for (const int64_t depth : {114, 115}) {
    Case test;
    Graph& graph = test.graph;
    const ValueId input = graph.add_input("x", {1, 10, 10, depth}, Encoding::int8(1, -128));
    const Tensor weights({17, 3, 3, depth}, std::vector<int8_t>(17 * 9 * depth, -128));
    graph.outputs = {graph.add_node("y", Conv{{{.size = 3}, {.size = 3}}},
                                    {input, graph.add_constant("w", weights, Encoding::int8(1, 0)),
                                     graph.add_constant("b", Tensor(DType::kInt32, {17}))},
                                    Encoding::int8(300'001, 0))};
    test.inputs = {Tensor({1, 10, 10, depth}, std::vector<int8_t>(100 * depth, 127))};
    EXPECT_TRUE(engine_agrees(test));
    EXPECT_EQ(takes_kernel(test, "winograd"), depth == 114 && has_int8_winograd());
  }
}

TEST(MatMul, LongInt8SumsHaveAKernel) {
  CaseBuilder builder(1, {});
  const ValueId left = builder.input({2, 5, 601});
  const Case test = builder.finish({builder.node(MatMul{}, {left, builder.input({2, 601, 19})})});
  EXPECT_TRUE(engine_agrees(test));
  EXPECT_TRUE(takes_kernel(test, "matmul"));
}

TEST(Normalization, IsOneStep) {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    CaseBuilder builder(seed, {.quantized = false});
    const int64_t channels = builder.integer(2, 70);
    const Reduce mean{Reduction::kMean, {2}};
    const auto apply = [&](Binary::Function function, ValueId a, ValueId b) {
      return builder.node(Binary{function}, {a, b});
    };
    ValueId x = builder.input({1, builder.integer(1, 9), channels});
    if (seed % 2 == 0) x = apply(Binary::kSub, x, builder.node(mean, {x}));
    const ValueId power = builder.node(mean, {apply(Binary::kMul, x, x)});
    const ValueId padded = apply(Binary::kAdd, power, builder.constant({}, {0.01, 0.1}));
    x = apply(Binary::kDiv, x, builder.node(Unary{Unary::kSqrt}, {padded}));
    if (seed >= 2) x = apply(Binary::kMul, x, builder.constant({channels}));
    if (seed >= 4) x = apply(Binary::kAdd, builder.constant({channels}), x);
    const Case test = builder.finish({x});
    ASSERT_TRUE(engine_agrees(test)) << "seed " << seed;
    const std::vector<cpu::StepInfo> steps = cpu::Engine(test.graph).steps();
    EXPECT_TRUE(std::any_of(steps.begin(), steps.end(), [&](const cpu::StepInfo& step) {
      return step.nodes.size() == test.graph.nodes.size();
    }));
  }
}

TEST(Conversion, WidensEveryFloat16) {
  Tensor halves(DType::kFloat16, {1 << 16});
  for (size_t i = 0; i < halves.bytes().size(); ++i)
    halves.bytes()[i] = static_cast<std::byte>(i / 2 >> (i % 2 * 8));
  Graph graph;
  graph.outputs = {graph.add_node(
      "y", Identity{}, {graph.add_input("x", halves.shape(), {DType::kFloat16})}, Encoding{})};
  for (const Isa isa : available_isas()) {
    const Tensor floats = cpu::Engine(graph, {isa}).run({&halves, 1})[0];
    for (int64_t i = 0; i < halves.size(); ++i) {
      ASSERT_TRUE(floats.get(i) == halves.get(i) ||
                  (std::isnan(floats.get(i)) && std::isnan(halves.get(i))))
          << i;
    }
  }
}

TEST(Conversion, QuantizesAsADivisionDoesAtEveryBoundary) {
  Random random(0);
  for (uint64_t trial = 0; trial < seed_count(20); ++trial) {
    const auto scale =
        static_cast<float>(trial < 3 ? 0.25 + trial / 8.0 : std::exp(random.real(-12, 4)));
    const Encoding encoding =
        Encoding::int8(scale, static_cast<int32_t>(random.integer(-128, 127)));
    std::vector<float> values = {INFINITY, -INFINITY, 3e38F, -3e38F, 0};
    for (int steps = -256; steps < 256; ++steps) {
      const auto bits = std::bit_cast<uint32_t>((static_cast<float>(steps) + 0.5F) * scale);
      for (int away = -6; away <= 6; ++away) values.push_back(std::bit_cast<float>(bits + away));
    }
    Case test{.inputs = {Tensor({std::ssize(values)}, values)}};
    test.graph.outputs = {test.graph.add_node(
        "y", Identity{}, {test.graph.add_input("x", {std::ssize(values)})}, encoding)};
    ASSERT_TRUE(engine_agrees(test)) << scale;
  }
}

}  // namespace
}  // namespace dunnock::testing
