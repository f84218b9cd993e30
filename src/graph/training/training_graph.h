// A model with its backward pass. firmware/training.h has the arithmetic.
//
// The forward pass is an ordinary graph, whose trained layers take their weights and biases from
// the trained state. The backward pass is a list of int16 gradients over that graph's values. A
// back end may compute them in any order and in any pieces, provided that each uses the weights and
// drifts from before the step.
#pragma once

#include <cstdint>
#include <vector>

#include "core/requantization.h"
#include "dunnock/loss.h"
#include "firmware/loss.h"
#include "graph/graph.h"

namespace dunnock::training {

/// The gradient of the loss by the real numbers that a value stands for, or one branch's part of
/// it. That of a layer's output is also multiplied by the scale of each channel's weights, so that
/// sums with the weights' codes give the gradient of the layer's input.
struct Gradient {
  enum Kind : uint8_t {
    /// The errors that firmware/loss.h writes. Its level is 0, and it is not narrowed.
    kLoss,
    /// Sums by the rule of `node`, from sources[0] to its input number `input`.
    kThrough,
    /// The sum of one or two sources, each times its firmware::join_weight.
    kJoin,
  };

  Kind kind;
  /// It has this value's shape. A source has as many elements, but may be seen in another shape.
  ValueId value;
  /// Indices of earlier gradients.
  std::vector<int> sources;
  int node = Uses::kNone;
  int input = 0;

  /// For firmware::Narrowing: one, or one for each index of the last axis.
  std::vector<int16_t> gains;
  /// If set, an element is 0 unless the value's code there firmware::passes_clamp.
  std::optional<CodeRange> mask;
  firmware::Ranging ranging{};

  int16_t gain(int64_t element) const { return gains[element % std::ssize(gains)]; }
};

/// Little-endian integers in the trained state. The one numbered i takes Noise::at(i).
struct Deltas {
  int64_t offset = 0;
  int64_t count = 0;
  int element_bytes = 1;
  /// With accumulation, where as many int32 are pending.
  int64_t pending_offset = 0;
  firmware::UpdateRule rule{};
  /// The part of the step's rate that they get. The rule has it already.
  double damping = 1;
};

/// A Conv or Dense. A bias's sum is that of its channel's gradient over all pixels, and a weight's
/// is that of gradient * (input - its zero point).
struct TrainedLayer {
  int node;
  /// The gradient of its output, which has a gain for each channel. A channel of gain 0 is frozen.
  int gradient;
  /// Ascending: the input channels whose weights train. Empty if only the biases do.
  std::vector<int32_t> input_channels;
  /// int16, for firmware::trained_bias.
  Deltas biases;
  int32_t bias_shift = 0;
  /// In the order of the weight tensor, less the input channels that do not train. They are int16
  /// in the last layer of all but an autoencoder, and else int8.
  Deltas weights;
};

struct Objective {
  Loss loss = Loss::kCrossEntropy;
  /// The int8 value that the loss reads: the logits, or the model's output.
  ValueId output = 0;
  /// The real loss for each unit of LossResult::total.
  double unit = 0;
  /// For kCrossEntropy.
  uint32_t log_step = 0;
  /// For kReconstruct, the input as int8 codes. For the others it is `output` again.
  ValueId input = 0;
  firmware::Reconstruction reconstruction{};
};

/// The trained state is `state_bytes` bytes that start as zeros. It holds, in this order, the
/// deltas, a uint32 count of steps, an int8 drift for each gradient, and what is pending. Every
/// tensor in it starts at a multiple of 4.
struct StateLayout {
  int64_t delta_bytes = 0;
  int64_t state_bytes = 0;

  int64_t step_offset() const { return delta_bytes; }
  int64_t drift_offset(int gradient) const { return delta_bytes + 4 + gradient; }
};

struct TrainingGraph {
  /// Normalized, for one sample, and with all that follows the logits.
  Graph forward;
  Objective objective;
  /// The first is the loss's. What leads to no trained layer has been pruned.
  std::vector<Gradient> gradients;
  /// From the last layer to the first.
  std::vector<TrainedLayer> layers;
  StateLayout layout;
  /// Samples for each update.
  int accumulation = 1;
  /// Without it, as a benchmark has it, the scaling of all layers but the last is
  /// 2^kPlainScalingBits.
  bool uses_qas = true;

  /// For Pace::multiplier.
  int32_t scaling(const TrainedLayer& layer, int64_t channel) const;
};

constexpr int kPlainScalingBits = 20;

/// For each of a layer's weight deltas, the index of its weight.
std::vector<int32_t> trained_weight_indices(const Graph& graph, const TrainedLayer& layer);

/// channel_requantizations() for every state: the bias is the original one, and the sums reach as
/// far as any weights and any bias delta can take them. So a formula fitted to these stays exact
/// when the bias's change is added to the sum.
std::vector<Requantization> trained_requantizations(const TrainingGraph& graph,
                                                    const TrainedLayer& layer);

}  // namespace dunnock::training
