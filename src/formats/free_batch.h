#pragma once

#include <optional>

#include "graph/graph.h"

namespace dunnock {

/// Folding hides which sizes follow the batch, so `other` is the same model imported at a second
/// batch size. If the two differ only in one size of some Reshapes, those become -1 and the batch
/// of `graph` becomes free.
void free_the_batch(Graph& graph, const Graph& other);

/// The Reshape with -1 for the size in which two shapes differ, unless they differ in more.
std::optional<Reshape> reshape_to_either(Shape a, const Shape& b);

}  // namespace dunnock
