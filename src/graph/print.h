#pragma once

#include <string>

#include "graph/graph.h"

namespace dunnock {

/// What a user would call the node's operator: "Conv", but also "Relu" or "Quantize" for an
/// Identity.
std::string_view operator_name(const Graph& graph, const Node& node);

/// The operator with its attributes and clamp: "Conv 3x3 stride=2,2 clamp=0,6".
std::string describe(const Graph& graph, const Node& node);

/// One line for each input, node and output.
std::string to_string(const Graph& graph);

}  // namespace dunnock
