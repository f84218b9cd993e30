#pragma once

#include <vector>

#include "graph/graph.h"

namespace dunnock {

/// The graph with every quantized activation that a node writes left as float32. It is for the
/// reference alone, which reads operands in any encoding.
Graph without_rounding(Graph graph);

/// What a node gives before it is rounded to codes. `values` holds its inputs, by ValueId.
Tensor real_result(const Graph& graph, int node, const std::vector<Tensor>& values);

}  // namespace dunnock
