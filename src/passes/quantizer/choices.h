// What the quantizer decides before it changes anything.
#pragma once

#include <set>
#include <vector>

#include "graph/graph.h"
#include "passes/quantizer/histogram.h"

namespace dunnock {

/// By ValueId.
using Histograms = std::vector<Histogram>;

enum class Choice : uint8_t { kUnchanged, kInt8Weights, kInt8 };

/// The nodes that multiply matrices, and so hold nearly all the work.
bool is_layer(const Node& node);
/// By ValueId, whether it depends on a layer's result, and whether a layer depends on it.
std::vector<bool> values_after_layers(const Graph& graph);
std::vector<bool> values_before_layers(const Graph& graph);
/// The layers that compute in float, by node.
std::vector<int> float_layer_nodes(const Graph& graph);

/// By node. The layers in `kept` are unchanged, and so are the light nodes up to the next layers.
std::vector<Choice> choose_nodes(const Graph& graph, const Histograms& histograms,
                                 const std::set<int>& kept);

/// By ValueId, the int8 encoding that each float tensor gets if an int8 node touches it.
std::vector<Encoding> choose_encodings(const Graph& graph, const Histograms& histograms,
                                       const std::vector<Choice>& choices);

}  // namespace dunnock
