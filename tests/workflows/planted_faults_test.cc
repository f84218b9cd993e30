// verify() must catch and locate faults, also those that an error threshold lets through.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>

#include "core/random.h"
#include "graph/compare.h"
#include "tests/workflows/faulty_backend.h"
#include "workflows/verify/inputs.h"

namespace dunnock::testing {
namespace {

ValueId add_linear(Graph& graph, const std::string& name, const Op& op, ValueId input,
                   const Shape& shape, Clamp clamp = {}) {
  Random random(graph.values.size());
  Tensor weights(DType::kInt8, shape);
  for (int8_t& code : weights.values<int8_t>()) code = random.integer(-127, 127);
  Tensor bias(DType::kInt32, {shape[0]});
  Encoding encoding;
  for (int32_t& sum : bias.values<int32_t>()) {
    sum = random.integer(-2000, 2000);
    encoding.scales.push_back(random.real(0.008, 0.016) / std::sqrt(weights.size() / shape[0]));
    encoding.zero_points.push_back(0);
  }
  if (name == "head") bias.set(3, INT32_MAX);
  const Encoding output = Encoding::int8(random.real(0.02, 0.03), random.integer(-40, -10));
  return graph.add_node(
      name, op, {input, graph.add_constant("w", weights, encoding), graph.add_constant("b", bias)},
      output, clamp);
}

const Window kThreeByThree = {{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}};

Graph planted_network() {
  Graph graph;
  ValueId x = graph.add_input("image", {1, 6, 6, 3});
  x = graph.add_node("quantize", Identity{}, {x}, Encoding::int8(0.0371F, -100));
  x = add_linear(graph, "stem", Conv{kThreeByThree}, x, {19, 3, 3, 3});
  const ValueId skip = graph.add_node("swish", Unary{Unary::kHardSwish}, {x});
  x = add_linear(graph, "expand", Conv{}, skip, {40, 1, 1, 19}, {0, 6});
  x = add_linear(graph, "depthwise", Conv{kThreeByThree, 40}, x, {40, 3, 3, 1});
  x = add_linear(graph, "project", Conv{}, x, {19, 1, 1, 40});
  x = graph.add_node("add", Binary{Binary::kAdd}, {skip, x}, Encoding::int8(0.0413F, -21));
  x = graph.add_node("pool", Pool{Reduction::kMean, {{2, 2}, {2, 2}}}, {x});
  x = graph.add_node("flat", Reshape{{1, -1}}, {x});
  x = add_linear(graph, "head", Dense{}, x, {10, 171});
  x = graph.add_node("softmax", Softmax{1}, {x}, Encoding::int8(1.0F / 256, -128));
  graph.outputs = {graph.add_node("scores", Identity{}, {x}, Encoding{})};
  return graph;
}

/// The reference's result, with each element then passed through `change`.
NodeKernel changed(const std::function<double(const Graph&, const Node&, const Values&, int64_t,
                                              double)>& change) {
  return [=](const Graph& graph, const Node& node, const Values& values) {
    Tensor output = evaluate(graph, node, values);
    for (int64_t i = 0; i < output.size(); ++i) {
      output.set(i, change(graph, node, values, i, output.get(i)));
    }
    return output;
  };
}

VerifyReport verify_with(const Graph& graph, const FaultyBackend& backend) {
  Backends backends;
  backends.push_back(std::make_unique<FaultyBackend>(backend));
  return verify_backends(graph, graph, backends, {.seed = 7});
}

double real_steps(const Requantization& channel, int64_t sum) {
  return static_cast<double>(sum + channel.bias) * channel.multiplier();
}

double steps_of_input(const Graph& graph, const Node& node, const Values& values, int side,
                      int64_t i) {
  return values[node.inputs[side]].get(i) - graph[node.inputs[side]].encoding.zero_point();
}

std::vector<Fault> subtle_faults() {
  const auto double_rounding = [](const Requantization& channel, int64_t sum) {
    const int shift = -1 - std::ilogb(channel.multiplier());
    return std::round(
        std::ldexp(std::floor(std::ldexp(real_steps(channel, sum), shift) + 0.5), -shift));
  };
  const auto binary32 = [](const Requantization& channel, int64_t sum) {
    return std::nearbyint(static_cast<float>(sum + channel.bias) *
                          static_cast<float>(channel.multiplier()));
  };
  const auto truncating = [](const Requantization& channel, int64_t sum) {
    return std::trunc(real_steps(channel, sum));
  };
  const auto ties_away = [](const Graph& graph, const Node& node, const Values& values) {
    // A mean of four codes is a whole number of quarter steps.
    Graph finer = graph;
    const Encoding& encoding = graph[node.output].encoding;
    finer[node.output].encoding = {DType::kInt16, {encoding.scale() / 4}, {0}};
    const Tensor quarters = evaluate(finer, node, values);
    Tensor output(DType::kInt8, quarters.shape());
    for (int64_t i = 0; i < output.size(); ++i)
      output.set(i, std::round(quarters.get(i) / 4) + encoding.zero_point());
    return output;
  };
  const auto short_add = [](const Graph& graph, const Node& node, const Values& values, int64_t i,
                            double) {
    const Encoding& output = graph[node.output].encoding;
    double sum = 0;
    for (const int side : {0, 1}) {
      const double multiplier = graph[node.inputs[side]].encoding.scale() / output.scale();
      sum += steps_of_input(graph, node, values, side, i) * std::round(multiplier * 0x1p14);
    }
    return std::nearbyint(sum * 0x1p-14) + output.zero_point();
  };
  const auto one_entry = [](const Graph&, const Node& node, const Values& values, int64_t i,
                            double code) {
    return code + (values[node.inputs[0]].get(i) == 93 ? 1 : 0);
  };
  const auto reciprocal = [](const Graph& graph, const Node& node, const Values& values, int64_t i,
                             double) {
    const Encoding& output = graph[node.output].encoding;
    return std::nearbyint(values[node.inputs[0]].values<float>()[i] * (1 / output.scale())) +
           output.zero_point();
  };
  const auto lifted = [](const Graph&, const Node&, const Values&, int64_t, double code) {
    return std::max(code, -127.0);
  };
  std::vector<Fault> faults = {{"DoubleRounding", "project", {}, double_rounding},
                               {.name = "Binary32Multiplier",
                                .node = "stem",
                                .rounding = binary32,
                                .seen_by = Check::kBoundaries},
                               {"Truncation", "expand", {}, truncating},
                               {"TiesAwayFromZero", "pool", ties_away},
                               {"ShortMultipliersInAdd", "add", changed(short_add)},
                               {"OneWrongTableEntry", "swish", changed(one_entry)},
                               {.name = "QuantizingByAReciprocal",
                                .node = "quantize",
                                .kernel = changed(reciprocal),
                                .seen_by = Check::kBoundaries},
                               {"LowestCodeNeverGiven", "softmax", changed(lifted)}};
  for (Fault& fault : faults) fault.is_subtle = true;
  return faults;
}

std::vector<Fault> gross_faults() {
  const auto wrapping_bias = [](const Requantization& channel, int64_t sum) {
    return std::nearbyint(static_cast<int32_t>(sum + channel.bias) * channel.multiplier());
  };
  const auto no_clamp = [](const Graph& graph, Node node, const Values& values) {
    node.clamp = {};
    return evaluate(graph, node, values);
  };
  const auto one_scale = [](Graph graph, const Node& node, const Values& values) {
    graph[node.inputs[1]].encoding = Encoding::int8(graph[node.inputs[1]].encoding.scale(), 0);
    return evaluate(graph, node, values);
  };
  const auto overwritten = [](const Graph&, const Node&, const Values&, int64_t i, double code) {
    return i < 16 ? 0 : code;
  };
  return {{"MissingZeroPoint", "project", LinearKernel{.subtracts_zero_point = false}},
          {"PaddingWithZero", "stem", LinearKernel{.pads_with_zero_point = false}},
          {"PairsSaturatedTo16Bits", "head", LinearKernel{.pair_limit = INT16_MAX}},
          {"DroppedTail", "expand", LinearKernel{.depth_multiple = 4}},
          {"BiasOverflow", "head", {}, wrapping_bias},
          {"DroppedActivation", "expand", no_clamp},
          {"OneScaleForAllChannels", "depthwise", one_scale},
          {.name = "BuffersOverlap",
           .node = "depthwise",
           .kernel = changed(overwritten),
           .seen_by = Check::kInPlan}};
}

std::vector<Fault> all_faults() {
  std::vector<Fault> faults = subtle_faults();
  for (const Fault& fault : gross_faults()) faults.push_back(fault);
  return faults;
}

/// Whether the faulty node stays within one step of the right result on the samples.
bool passes_a_threshold(const Graph& graph, const FaultyBackend& backend) {
  const ValueId output = node_named(graph, backend.fault.node).output;
  const VerifySamples samples(graph, {});
  for (int64_t i = 0; i < samples.size(); ++i) {
    const Values inputs = samples.read(i);
    const Tensor actual = backend.compile(graph)->trace(inputs)[output];
    if (compare_within(trace_reference(graph, inputs)[output], actual, 1).count > 0) return false;
  }
  return true;
}

class PlantedFault : public ::testing::TestWithParam<Fault> {};

TEST_P(PlantedFault, IsCaughtAndLocated) {
  const Fault& fault = GetParam();
  const Graph graph = planted_network();
  const FaultyBackend backend(graph, fault);
  const VerifyReport report = verify_with(graph, backend);
  ASSERT_TRUE(report.first_mismatch);
  EXPECT_EQ(report.first_mismatch->name, fault.node);
  EXPECT_EQ(report.first_mismatch->backend, "faulty");
  EXPECT_NE(report.first_mismatch->expected, report.first_mismatch->actual);
  EXPECT_EQ(report.seed, 7);
  for (const VerifiedOperator& row : report.operators) {
    EXPECT_EQ(row.total.mismatches > 0, row.name == fault.node) << row.name;
    if (row.name != fault.node || !fault.seen_by) continue;
    EXPECT_EQ(row.checks.at(*fault.seen_by).mismatches, row.total.mismatches);
  }
  if (fault.is_subtle) {
    EXPECT_TRUE(passes_a_threshold(graph, backend));
  }
}

INSTANTIATE_TEST_SUITE_P(Verify, PlantedFault, ::testing::ValuesIn(all_faults()),
                         [](const auto& test) { return test.param.name; });

TEST(PlantedFaults, AreAllThatTheTestKernelGetsWrong) {
  const Graph graph = planted_network();
  for (const char* node : {"stem", "expand", "project", "head"}) {
    EXPECT_EQ(verify_with(graph, {graph, {"None", node, LinearKernel{}}}).mismatches, 0) << node;
  }
}

Fault one_element_off(const std::string& node, std::optional<Check> seen_by = {}) {
  const auto change = [](const Graph&, const Node&, const Values&, int64_t i, double code) {
    return i == 5 ? (code > 0 ? code - 50 : code + 50) : code;
  };
  return {.node = node, .kernel = changed(change), .seen_by = seen_by};
}

TEST(PlantedFaults, AreLocatedInAThirtyLayerNetwork) {
  Graph graph;
  ValueId x = graph.add_input("x", {1, 2, 2, 4}, Encoding::int8(0.02F, 0));
  for (int layer = 0; layer < 30; ++layer) {
    x = add_linear(graph, "layer" + std::to_string(layer), Conv{}, x, {4, 1, 1, 4});
  }
  graph.outputs = {x};
  const VerifyReport report = verify_with(graph, {graph, one_element_off("layer17")});
  ASSERT_TRUE(report.first_mismatch);
  EXPECT_EQ(report.first_mismatch->layer, "conv17");
  EXPECT_EQ(report.first_mismatch->element, (Shape{0, 0, 1, 1}));
  const double expected = report.first_mismatch->expected;
  EXPECT_EQ(describe_mismatch(report),
            fmt::format("the first mismatch is in conv17 ('layer17', Conv 1x1)\n"
                        "  at [0,0,1,1]: expected {}, but faulty gave {}\n"
                        "  check 'alone', on generated sample 0, seed 7",
                        expected, expected > 0 ? expected - 50 : expected + 50));
}

TEST(PlantedFaults, AreLocatedInsideAFusedGroup) {
  const Graph graph = planted_network();
  for (const bool is_quick : {true, false}) {
    FaultyBackend backend(graph, one_element_off("depthwise"));
    backend.fused = {"expand", "depthwise", "project"};
    backend.is_quick = is_quick;
    const VerifyReport report = verify_with(graph, backend);
    ASSERT_TRUE(report.first_mismatch);
    EXPECT_EQ(report.first_mismatch->name, "depthwise");
    EXPECT_EQ(report.operators[4].fused_into, "add0");
  }
}

TEST(PlantedFaults, NameTheGroupIfOnlyFusionHasThem) {
  const Graph graph = planted_network();
  FaultyBackend backend(graph, one_element_off("project", Check::kInPlan));
  backend.fused = {"depthwise", "project"};
  const VerifyReport report = verify_with(graph, backend);
  ASSERT_TRUE(report.first_mismatch);
  EXPECT_EQ(report.first_mismatch->layer, "add0");
  EXPECT_EQ(report.first_mismatch->fused_with, (std::vector<std::string>{"dw0", "conv2"}));
}

TEST(PlantedFaults, AreCaughtIfTracingHidesThem) {
  const Graph graph = planted_network();
  const VerifyReport report =
      verify_with(graph, {graph, one_element_off("softmax", Check::kWholeModel)});
  ASSERT_TRUE(report.first_mismatch);
  EXPECT_EQ(report.first_mismatch->check, Check::kWholeModel);
  EXPECT_EQ(report.first_mismatch->name, "scores");
}

TEST(PlantedFaults, AreCaughtInTheOptimizedGraph) {
  const Graph loaded = planted_network();
  Graph optimized = loaded;
  optimized.nodes[3].clamp = {};
  const VerifyReport report = verify_backends(loaded, optimized, host_backends(), {});
  EXPECT_GT(report.whole_model.mismatches, 0);
  EXPECT_EQ(report.whole_model.mismatches, report.mismatches);
}

TEST(FloatFaults, AreCaughtPastTheToleranceAndNotWithinIt) {
  Graph graph;
  ValueId x = graph.add_node("tanh", Unary{Unary::kTanh}, {graph.add_input("x", {1, 20'000})});
  x = graph.add_node("codes", Identity{}, {x}, Encoding::int8(0.004F, -128));
  graph.outputs = {graph.add_node("scores", Identity{}, {x}, Encoding{})};
  const auto report_for = [&](double factor) {
    const auto scaled = [=](const Graph&, const Node&, const Values&, int64_t, double value) {
      return value * factor;
    };
    return verify_with(graph, {graph, {"Scaled", "tanh", changed(scaled)}});
  };
  // Some of these floats cross a boundary of the codes after them, which is no fault.
  EXPECT_EQ(report_for(1 + 5e-5).mismatches, 0);
  EXPECT_EQ(report_for(1 + 5e-4).first_mismatch.value_or(Mismatch{}).name, "tanh");
}

}  // namespace
}  // namespace dunnock::testing
