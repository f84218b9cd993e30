// What the lowering of a backward pass works with. Its steps go into the forward pass's plan, so
// one arena holds activations and gradients, each only while it is needed.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "cpu/planner.h"
#include "cpu/training/kernels.h"
#include "graph/training/gradient_rules.h"
#include "graph/training/step.h"

namespace dunnock::cpu {

/// What the steps of a training plan share while it runs.
struct StepContext {
  const training::TrainingGraph graph;
  /// Its weight deltas are out of date until `write_deltas` has run.
  training::State state{graph.layout};
  std::vector<std::function<void()>> write_deltas;

  training::Lesson lesson;
  std::vector<training::Range> ranges;
  firmware::LossResult loss{};
};

/// A layer's weights as the gradient through it reads them.
struct BackwardWeights {
  /// Over the layer's input channels. The steps are [tap][pair of output channels].
  std::vector<Panel> panels;
  /// If it is depthwise, [block][tap] vectors for Terms instead.
  std::byte* vectors = nullptr;
};

struct Backward {
  Planner& planner;
  StepContext& context;
  const TrainingKernels& kernels = *planner.kernels.training;

  /// One for each gradient lowered so far, and its sum for each channel.
  std::vector<Stored> gradients;
  std::vector<int32_t*> totals;
  /// By node.
  std::map<int, BackwardWeights> weights;

  int64_t lanes() const { return planner.kernels.lanes; }
  int64_t vector_bytes() const { return 4 * lanes(); }
};

/// Adds the steps for the next gradient.
void lower_gradient(Backward& backward);

/// Adds the step that updates a layer, once the gradient through it has been lowered.
void lower_update(Backward& backward, const training::TrainedLayer& layer, const LiveLayer& live);

/// The sums of some blocks of a gradient, which are narrowed while they are in the cache.
struct SumsPart {
  int64_t first_block;
  int64_t blocks;
  std::function<void(const Work&, std::byte* sums, int64_t sums_block_bytes)> compute;
};

struct Sums {
  std::vector<SumsPart> parts;
  /// All that the parts read.
  std::vector<BufferId> buffers;
};

/// The sums of a Gradient::kThrough. `source` is in the shape of the node's output.
Sums sums_through(Backward& backward, const training::Gradient& gradient, const Stored& source);

}  // namespace dunnock::cpu
