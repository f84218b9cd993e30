#include <algorithm>

#include "cpu/training/host_learner.h"
#include "tests/support/training_cases.h"

namespace dunnock::testing {
namespace {

constexpr CaseOptions kSmallCases{
    .foreign_edges = false, .max_batch = 2, .max_size = 14, .max_elements = 2500};

struct Tally {
  int trained = 0;
  int moved = 0;

  void check(Case source, uint64_t seed) {
    const std::optional<TrainingCase> test = training_case(std::move(source), seed);
    if (!test) return;
    ++trained;
    for (const Isa isa : available_isas()) {
      const auto learner = cpu::host_learner(test->graph, {isa, seed % 4 == 0 ? 2 : 1});
      ASSERT_EQ(dynamic_cast<training::ReferenceLearner*>(learner.get()), nullptr);
      ASSERT_TRUE(learner_agrees(*test, *learner)) << name_of(isa) << ", seed " << seed;
      const training::State state = learner->state();
      const auto zeros = std::count(state.deltas().begin(), state.deltas().end(), std::byte{0});
      if (isa == Isa::kPortable && zeros < std::ssize(state.deltas()) * 9 / 10) ++moved;
    }
  }
};

TEST(HostTraining, EveryRuleGivesTheBytesOfTheReference) {
  for (const std::string_view family : kOperatorFamilies) {
    if (family == "MatMul" || family == "Softmax" || family == "Recurrent") continue;
    Tally tally;
    for (uint64_t seed = 0; seed < seed_count(16); ++seed)
      ASSERT_NO_FATAL_FAILURE(tally.check(random_operator(family, seed, kSmallCases), seed))
          << family;
    EXPECT_GT(tally.moved, 0) << family;
  }
}

TEST(HostTraining, NetworksGiveTheBytesOfTheReference) {
  Tally tally;
  for (uint64_t seed = 0; seed < seed_count(30); ++seed)
    ASSERT_NO_FATAL_FAILURE(tally.check(random_network(seed, kSmallCases), seed));
  EXPECT_GT(tally.moved, tally.trained / 2);
}

}  // namespace
}  // namespace dunnock::testing
