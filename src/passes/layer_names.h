#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace dunnock {

/// A short name for each node: its kind, and its number among those of its kind. "conv0", "dw0",
/// "conv1", "add0".
std::vector<std::string> layer_names(const Graph& graph);

/// For each node of `optimized`, the short name that it has in the graph that it was made from.
std::vector<std::string> layer_names(const Graph& optimized, const Graph& original);

}  // namespace dunnock
