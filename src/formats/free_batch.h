#pragma once

#include <functional>

#include "graph/graph.h"

namespace dunnock {

/// Imports a model whose batch is free, at batch 1. Folding has then hidden which sizes follow the
/// batch, so the model is imported at a second size too. If the two graphs differ only in one size
/// of some Reshapes, those become -1 and the batch stays free.
Graph import_with_free_batch(const std::function<Graph(int64_t batch)>& import);

/// The Reshape with -1 for the size in which two shapes differ, unless they differ in more.
std::optional<Reshape> reshape_to_either(Shape a, const Shape& b);

/// Refuses an input with a free size on another axis than 0. A free size is negative in `declared`.
[[noreturn]] void refuse_free_size(const Shape& declared);

}  // namespace dunnock
