// Firmware that learns, on the emulated boards, against the reference step.

#include "graph/print.h"
#include "mcu/training/plan.h"
#include "tests/learning/agreement.h"
#include "tests/support/case_builder.h"
#include "tests/support/training_cases.h"

namespace dunnock::testing {
namespace {

constexpr CaseOptions kSmallLessons{
    .foreign_edges = false, .max_batch = 1, .max_size = 12, .max_elements = 2000};

/// The seed picks the target, whether RAM is short, and whether the input comes by rows.
void expect_reference_bytes(const TrainingCase& test, uint64_t seed) {
  const Graph& graph = test.graph.forward;
  Target target{std::string(target_names()[seed % 4])};
  const Shape& input = graph[graph.inputs[0]].shape;
  target.input_by_rows =
      seed % 3 == 0 && graph.inputs.size() == 1 && input.size() == 4 && input[0] == 1;
  if (seed % 3 != 1) target.ram_bytes = mcu::least_training_ram_bytes(test.graph, target);
  mcu::DeviceOptions options{.runs_self_test = true};
  if (seed % 5 == 2) options.program.flags = {"-Os"};
  options.program.flags.insert(options.program.flags.end(),
                               {"-std=c++11", "-Wall", "-Wextra", "-Werror"});
  mcu::DeviceLearner device(test.graph, target, options);
  EXPECT_EQ(device.firmware().ram_bytes(), mcu::training_ram_bytes(test.graph, target));

  training::ReferenceLearner reference(test.graph);
  // The second run starts from a trained state, which the self-test has to pass over.
  for (const int first : {0, 3}) {
    std::vector<mcu::DeviceLearner::Sample> samples;
    for (int step = first; step < first + 3; ++step)
      samples.push_back({test.inputs, test.lesson(step)});
    ASSERT_TRUE(learn_alike(device, reference, samples)) << "seed " << seed << "\n"
                                                         << to_string(graph);
  }
  const training::State state = device.state();
  EXPECT_LT(std::ranges::count(state.deltas(), std::byte{0}), std::ssize(state.deltas()))
      << "seed " << seed << " has learned nothing";
}

/// As in a uint8 model, or else as in an int8 one.
Case with_zero_points(Case test, bool has_any) {
  for (const Node& node : test.graph.nodes) {
    if (!node.is<Conv>() && !node.is<Dense>()) continue;
    int32_t next = node.output % 7 - 3;
    for (int32_t& zero_point : test.graph[node.inputs[1]].encoding.zero_points)
      zero_point = has_any ? next++ % 9 : 0;
  }
  return test;
}

/// Every rule that firmware has a kernel for, with channel counts that fill no step.
Case every_rule(uint64_t seed) {
  CaseBuilder build(seed, kSmallLessons);
  const Slide padded{.size = 3, .pad_before = 1, .pad_after = 1};
  const Slide strided{.size = 3, .stride = 2, .pad_before = 1, .pad_after = 1};
  const Slide dilated{.size = 2, .dilation = 2, .pad_before = 1, .pad_after = 1};
  ValueId x = build.conv(build.input({1, 10, 9, 3}), 6, {padded, dilated}, 1, {0, 6});
  x = build.moved(Pool{Reduction::kMax, {strided, strided}}, {x});
  const ValueId wide = build.conv(x, 70, {}, 1, {0, 6});
  const ValueId narrow = build.conv(build.conv(wide, 70, {padded, padded}, 70, {0, 6}), 6);
  x = build.node(Binary{Binary::kAdd}, {x, narrow});
  const ValueId gate =
      build.node(Unary{Unary::kSigmoid}, {build.node(Reduce{Reduction::kMean, {1, 2}}, {x})});
  const ValueId grouped = build.conv(x, 10, {padded, padded}, 2);
  x = build.node(Concat{3}, {build.node(Binary{Binary::kMul}, {x, gate}), grouped});
  x = build.moved(Transpose{{0, 2, 1, 3}}, {build.conv(x, 7, {strided, padded})});
  return build.finish({build.node(Pool{Reduction::kMean, {strided, strided}}, {x})});
}

TEST(DeviceLearning, EveryRuleGivesTheBytesOfTheReferenceOnEveryTarget) {
  for (uint64_t seed = 0; seed < seed_count(4); ++seed) {
    const bool trains_all = seed % 4 < 2;
    TrainingCase test =
        training_case(with_zero_points(every_rule(seed), seed % 4 % 3 == 0), seed, trains_all)
            .value();
    if (trains_all) test.graph.accumulation = 1 + static_cast<int>(seed % 4);
    expect_reference_bytes(test, seed);
  }
}

TEST(DeviceLearning, RandomNetworksGiveTheBytesOfTheReferenceOrAreRefused) {
  uint64_t trained = 0;
  for (uint64_t seed = 0; trained < seed_count(3); ++seed) {
    const std::optional<TrainingCase> test =
        training_case(random_network(seed, kSmallLessons), seed);
    if (!test) continue;
    try {
      mcu::plan_training(test->graph, {});
    } catch (const Error& error) {
      ASSERT_TRUE(std::string_view(error.what()).starts_with("firmware cannot train through"))
          << error.what();
      EXPECT_GT(mcu::training_ram_bytes(test->graph, {}), test->graph.layout.state_bytes);
      continue;
    }
    expect_reference_bytes(*test, seed);
    ++trained;
  }
}

}  // namespace
}  // namespace dunnock::testing
