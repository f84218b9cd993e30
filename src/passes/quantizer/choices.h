// What the quantizer decides before it changes anything.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "passes/quantizer/histogram.h"

namespace dunnock {

/// By ValueId.
using Histograms = std::vector<Histogram>;

enum class Choice : uint8_t { kUnchanged, kInt8Weights, kInt8 };

/// By node.
std::vector<Choice> choose_nodes(const Graph& graph, const Histograms& histograms);

/// By ValueId, the int8 encoding that each float tensor gets if an int8 node touches it.
std::vector<Encoding> choose_encodings(const Graph& graph, const Histograms& histograms,
                                       const std::vector<Choice>& choices);

}  // namespace dunnock
