#pragma once

#include "graph/graph.h"

namespace dunnock {

/// For a graph at batch 1: whether with_batch() works on it, and each sample's outputs then depend
/// on that sample alone. If so, a batch may be run in pieces of any size.
bool has_independent_samples(const Graph& graph);

}  // namespace dunnock
