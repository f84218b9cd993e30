// Seeded models to train, for comparing any back end with the reference step.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "graph/training/learner.h"
#include "tests/support/random_cases.h"

namespace dunnock::testing {

/// An accumulation so long that a test's updates all stay pending.
constexpr int kNeverSettles = 1000;

struct TrainingCase {
  training::TrainingGraph graph;
  std::vector<Tensor> inputs;
  std::vector<int32_t> targets;
  /// Large enough to move some deltas in a few steps.
  float rate = 0;

  training::Lesson lesson(int step) const;
};

/// Puts a Dense before each input and one after the last output, so that a gradient has to pass
/// all that is between. Then it trains everything with kNeverSettles or, unless `trains_all`, a
/// random selection by a random loss. Empty if the case has a node that no gradient passes.
std::optional<TrainingCase> training_case(Case test, uint64_t seed, bool trains_all = false);

/// Compares the loss and the whole state after each of some steps.
::testing::AssertionResult learner_agrees(const TrainingCase& test, training::Learner& learner,
                                          int steps = 4);

}  // namespace dunnock::testing
