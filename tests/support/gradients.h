// Gradients in real numbers, for holding the integer backward pass against other ways to get them.
#pragma once

#include "tests/support/training_cases.h"

namespace dunnock::testing {

/// The same nodes in float32, on the dequantized constants and with no clamps.
Graph float_twin(const Graph& graph);

/// The float twin, with each trained layer's weights and biases replaced by their gradients. They
/// are read off what a step adds to the pending updates, so the update rule is tested too. The
/// graph has to train whole layers, with an accumulation of kNeverSettles.
Graph measured_gradients(const training::TrainingGraph& graph, std::span<const Tensor> inputs,
                         training::Lesson lesson);

}  // namespace dunnock::testing
