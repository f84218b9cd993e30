// What the quantizer decides before it changes anything.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "passes/quantizer/histogram.h"

namespace dunnock {

/// By ValueId.
using Histograms = std::vector<Histogram>;

/// By node, whether it is float and should become int8.
std::vector<bool> choose_nodes(const Graph& graph, const Histograms& histograms);

/// By ValueId, the int8 encoding that each float tensor gets if a chosen node touches it.
std::vector<Encoding> choose_encodings(const Graph& graph, const Histograms& histograms,
                                       const std::vector<bool>& is_chosen);

}  // namespace dunnock
