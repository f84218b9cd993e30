#pragma once

#include "graph/graph.h"

namespace dunnock {

/// Outside these bounds on its input, a function is flat to within what 8 bits can tell.
Clamp saturation_of(const Unary& unary);

/// Clamps each float layer's results to where the activation after it is not flat, so that no codes
/// are spent beyond. A hard sigmoid becomes part of its layer.
void clamp_before_activations(Graph& graph);

}  // namespace dunnock
