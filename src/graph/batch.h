#pragma once

#include "graph/graph.h"

namespace dunnock {

/// For a graph at batch 1: whether with_batch() works on it, and each sample's outputs then depend
/// on that sample alone. If so, a batch may be run in pieces of any size.
bool has_independent_samples(const Graph& graph);

/// For a graph whose batch is fixed above 1: the graph for one sample, if its samples are
/// independent. with_batch() gives the original shapes back.
std::optional<Graph> for_one_sample(const Graph& graph);

}  // namespace dunnock
