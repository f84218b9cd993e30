// One step of training. reference_step() defines what every back end must compute, and is not fast.
#pragma once

#include <span>
#include <vector>

#include "graph/training/state.h"

namespace dunnock::training {

/// What a step is given besides the model's inputs.
struct Lesson {
  /// For Loss::kCrossEntropy. The caller checks its range.
  int32_t label = 0;
  /// For Loss::kMeanSquaredError, from target_codes().
  std::span<const int32_t> targets;
  float rate = 0;
  uint32_t seed = 0;
};

/// Real targets as firmware::squared_error takes them.
std::vector<int32_t> target_codes(const TrainingGraph& graph, std::span<const float> targets);

/// `output` and `input` hold the codes of the objective's values.
firmware::LossResult compute_loss(const Objective& objective, std::span<const int8_t> output,
                                  std::span<const int8_t> input, const Lesson& lesson,
                                  int16_t* errors);

/// A gradient's range in one step. None depends on the sample.
struct Range {
  int32_t source_level = 0;
  int32_t shift = 1;
  int32_t level = 0;
};

/// One for each gradient. Reuses `ranges`.
void find_ranges(const TrainingGraph& graph, State& state, std::vector<Range>& ranges);

/// Moves deltas by their sums, or adds to what is pending for them.
class Updater {
 public:
  /// `exponent` is the loss's plus the level of the layer's gradient.
  Updater(const TrainingGraph& graph, const Deltas& deltas, const Lesson& lesson, int32_t exponent,
          State& state);

  /// A sum and a scaling for each delta.
  void update(std::span<const int32_t> sums, std::span<const int32_t> scalings) const;

  firmware::Pace pace;
  firmware::Noise noise;
  /// Whether the deltas move in this step.
  bool ends_batch;

 private:
  const Deltas& deltas_;
  State& state_;
  bool accumulates_;
};

/// All that a step computed, for tests and for scoring layers.
struct StepTrace {
  firmware::LossResult loss{};
  /// The forward pass, by ValueId.
  std::vector<Tensor> values;
  std::vector<std::vector<int16_t>> gradients;
  std::vector<Range> ranges;
};

StepTrace reference_step(const TrainingGraph& graph, State& state, std::span<const Tensor> inputs,
                         const Lesson& lesson);

}  // namespace dunnock::training
