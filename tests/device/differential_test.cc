// Seeded graphs on every emulated board, against the reference. Each run also checks the guards
// around the arena, and that it takes no more RAM than the firmware states.

#include "graph/print.h"
#include "graph/reference.h"
#include "mcu/print/print.h"
#include "passes/pipeline.h"
#include "tests/support/case_builder.h"
#include "workflows/firmware/device_backend.h"

namespace dunnock::testing {
namespace {

::testing::AssertionResult device_agrees(const Case& test, const Target& target,
                                         const mcu::DeviceOptions& options = {}) {
  const Graph graph = optimize(normalize(test.graph));
  const std::vector<Tensor> expected = trace_reference(graph, test.inputs);
  const DeviceProgram program(graph, target, options);
  const std::vector<Tensor> traced = program.trace(test.inputs);
  for (const Node& node : graph.nodes) {
    if (traced[node.output].size() == 0) continue;
    if (auto result = agree(expected[node.output], traced[node.output]); !result) {
      return result << " in node " << node.name << "\n" << to_string(graph);
    }
  }
  // The self-test is not counted in the stated flash.
  const int64_t flash_bytes = options.runs_self_test ? 0 : program.measure(test.inputs).flash_bytes;
  EXPECT_LE(flash_bytes, program.firmware().flash_bytes) << to_string(graph);
  return agree(run_reference(graph, test.inputs), program.run(test.inputs)) << to_string(graph);
}

/// Puts cases side by side in one graph, as the compiler is slow to start.
void add_case(Case& all, const Case& test) {
  const auto first = static_cast<ValueId>(all.graph.values.size());
  for (Value value : test.graph.values) {
    value.name += "@" + std::to_string(first);
    all.graph.values.push_back(std::move(value));
  }
  for (Node node : test.graph.nodes) {
    for (ValueId& input : node.inputs) input += first;
    node.output += first;
    node.name = all.graph[node.output].name;
    all.graph.nodes.push_back(std::move(node));
  }
  for (const ValueId id : test.graph.inputs) all.graph.inputs.push_back(first + id);
  for (const ValueId id : test.graph.outputs) all.graph.outputs.push_back(first + id);
  all.inputs.insert(all.inputs.end(), test.inputs.begin(), test.inputs.end());
}

int64_t least_ram(const Case& test, const Target& target) {
  return mcu::plan_firmware(optimize(normalize(test.graph)), target).least_ram_bytes;
}

class OnBoard : public ::testing::TestWithParam<std::string_view> {
 protected:
  const Target target_{std::string(GetParam())};
  /// Each board gets other cases.
  const uint64_t first_seed_ = 1000 * (GetParam().size() + GetParam().back());
};

TEST_P(OnBoard, EveryOperatorGivesTheReferenceBytes) {
  for (uint64_t seed = first_seed_; seed < first_seed_ + seed_count(1); ++seed) {
    Case all;
    for (const std::string_view family : kOperatorFamilies)
      add_case(all, random_operator(family, seed));
    ASSERT_TRUE(device_agrees(all, target_)) << "seed " << seed;
  }
}

TEST_P(OnBoard, ConvolutionsOfManyShapesGiveTheReferenceBytes) {
  constexpr int kShapes = 6;
  for (uint64_t seed = first_seed_; seed < first_seed_ + seed_count(1); ++seed) {
    Case all;
    for (const std::string_view family : {"Conv", "Pointwise", "Depthwise", "Dense"}) {
      for (int i = 0; i < kShapes; ++i) add_case(all, random_operator(family, seed * kShapes + i));
    }
    ASSERT_TRUE(device_agrees(all, target_, {.program = {.flags = {"-Os"}}})) << "seed " << seed;
  }
}

/// Two taps with the weights 1 and 127 give each channel every sum from about -8,000 to 8,000, and
/// so both sides of each change of code.
Case every_sum(int64_t groups) {
  // The first is rounded wrongly at 7,984 if it is rounded twice. The others end in the largest
  // and least multipliers, and in one that ties.
  const std::vector<float> scales = {
      0.0014402703931141053F, 0.0157F, 0.0213F, 0.117F, 0.93F, 7.3F, 1.3e-5F, 3e-8F, 0.5F};
  const int64_t channels = std::ssize(scales);
  const int64_t input_channels = groups == 1 ? 1 : channels;
  std::vector<int8_t> weights;
  for (int64_t i = 0; i < channels; ++i) weights.insert(weights.end(), {1, 127});
  const std::vector<int32_t> biases = {0, 0, 500, -77, 0, 3, -2'000'000, 2'116'666'000, 0};
  Tensor input(DType::kInt8, {1, 128, 256, input_channels});
  for (int64_t i = 0; i < input.size(); ++i) {
    const int64_t pixel = i / input_channels;
    input.set(i, static_cast<double>((pixel % 2 == 0 ? pixel / 2 % 128 : pixel / 256) - 64));
  }
  Case test{.inputs = {input}};
  Graph& graph = test.graph;
  const Encoding encoding{DType::kInt8, scales, std::vector<int32_t>(channels)};
  graph.outputs = {
      graph.add_node("sums", Conv{{.x = {.size = 2, .stride = 2}}, groups},
                     {graph.add_input("x", input.shape(), Encoding::int8(1, 0)),
                      graph.add_constant("w", {{channels, 1, 2, 1}, weights}, encoding),
                      graph.add_constant("b", {{channels}, biases})},
                     Encoding::int8(1, 1))};
  return test;
}

TEST_P(OnBoard, EverySumIsRoundedOnce) {
  Case both;
  add_case(both, every_sum(1));
  add_case(both, every_sum(9));
  EXPECT_TRUE(device_agrees(both, target_));
}

TEST_P(OnBoard, NetworksGiveTheReferenceBytes) {
  for (uint64_t seed = first_seed_; seed < first_seed_ + seed_count(1); ++seed) {
    ASSERT_TRUE(device_agrees(random_network(seed), target_, {.runs_self_test = true}))
        << "seed " << seed;
  }
}

TEST_P(OnBoard, NetworksRunInTheirLeastRam) {
  for (uint64_t seed = first_seed_ + 500; seed < first_seed_ + 500 + seed_count(1); ++seed) {
    const Case test = random_network(seed, {.max_batch = 1});
    Target target = target_;
    target.ram_bytes = least_ram(test, target);
    ASSERT_TRUE(device_agrees(test, target)) << "seed " << seed;
    --*target.ram_bytes;
    EXPECT_THROW(device_agrees(test, target), BudgetError) << "seed " << seed;
  }
}

TEST_P(OnBoard, ImagesComeByRows) {
  for (uint64_t seed = first_seed_; seed < first_seed_ + seed_count(1); ++seed) {
    CaseBuilder builder(seed, {.max_batch = 1});
    ValueId image = builder.input(builder.some_image(3));
    image = builder.conv(image, 12, builder.some_window(image));
    image = builder.conv(image, 12, builder.some_window(image), 12);
    const Case test = builder.finish({builder.conv(image, 5)});
    Target target = target_;
    target.input_by_rows = true;
    target.ram_bytes = least_ram(test, target);
    ASSERT_TRUE(device_agrees(test, target, {.runs_self_test = true})) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(Random, OnBoard, ::testing::ValuesIn(target_names()),
                         [](const auto& test) { return mcu::identifier_for(test.param); });

TEST(OnAnyBoard, AnInputMayBeAnOutput) {
  CaseBuilder builder(0, {});
  const ValueId input = builder.input({1, 7});
  EXPECT_TRUE(device_agrees(builder.finish({builder.dense(input, 3), input}), {"portable"}));
}

/// A function that firmware/floats.h lacks would be exported as code that does not compile.
TEST(OnAnyBoard, EveryElementwiseFunctionHasAFloatForm) {
  Case test{.inputs = {Tensor({6}, std::vector{-2.5F, -0.7F, 0.1F, 0.6F, 1.5F, 7.3F}),
                       Tensor({6}, std::vector{2.0F, -0.3F, -1.5F, 0.25F, 3.0F, -2.0F})}};
  Graph& graph = test.graph;
  const ValueId a = graph.add_input("a", {6}, {DType::kFloat32});
  const ValueId b = graph.add_input("b", {6}, {DType::kFloat32});
  const auto add = [&](const auto& op, const std::vector<ValueId>& inputs) {
    if (op.facts().kind != FunctionFacts::kPredicate)
      graph.outputs.push_back(graph.add_node(std::string(op.name()), op, inputs));
  };
  for (const Unary& op : Unary::all()) add(op, {a});
  for (const Binary& op : Binary::all()) add(op, {a, b});
  EXPECT_TRUE(device_agrees(test, {"portable"}));
}

TEST(OnAnyBoard, FloatOperatorsAreWithinTheTolerance) {
  for (uint64_t seed = 0; seed < seed_count(1); ++seed) {
    Case all;
    for (const std::string_view family : kOperatorFamilies) {
      add_case(all, random_operator(family, seed, {.quantized = false, .max_elements = 2000}));
    }
    ASSERT_TRUE(device_agrees(all, {"cortex-m4"})) << "seed " << seed;
  }
}

}  // namespace
}  // namespace dunnock::testing
