#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "passes/quantizer/patches.h"

namespace dunnock {

/// Symmetric codes, with a scale for each row that is at least `least_scales` of it. With `patches`
/// they give the least error in the layer's results, and otherwise in its weights.
ValueId add_int8_weights(Graph& graph, const std::string& name, const Tensor& weights,
                         const std::vector<double>& least_scales, const Patches* patches = nullptr);

}  // namespace dunnock
