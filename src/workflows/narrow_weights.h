#pragma once

#include <algorithm>

#include "passes/traits.h"

namespace dunnock {

/// Whether it is a layer that computes in float on int4, int8 or float16 weights.
inline bool has_narrow_weights(const Graph& graph, const Node& node) {
  return has_weights(node) && !graph[node.output].is_quantized() &&
         !is_float32(graph[node.inputs[1]]);
}

inline bool has_narrow_weights(const Graph& graph) {
  return std::ranges::any_of(graph.nodes,
                             [&](const Node& node) { return has_narrow_weights(graph, node); });
}

}  // namespace dunnock
