#include "graph/batch.h"

#include <algorithm>

#include "dunnock/error.h"

namespace dunnock {

bool has_independent_samples(const Graph& graph) {
  Graph doubled;
  try {
    doubled = with_batch(graph, 2);
  } catch (const Error&) {
    return false;
  }
  const auto is_per_sample = [&](ValueId id) {
    Shape shape = graph[id].shape;
    if (shape.empty() || graph[id].is_constant()) return false;
    shape[0] *= 2;
    return shape == doubled[id].shape;
  };
  const auto keeps_samples_apart = [&](const Node& node) {
    // These keep the length of axis 0 in proportion, and yet mix what lies along it.
    if (node.is<Softmax>() && node.as<Softmax>()->axis == 0) return false;
    if (node.is<Concat>() && node.as<Concat>()->axis == 0) return false;
    if (node.is<Transpose>() && !node.as<Transpose>()->permutation.empty() &&
        node.as<Transpose>()->permutation[0] != 0)
      return false;
    return is_per_sample(node.output);
  };
  return std::all_of(graph.nodes.begin(), graph.nodes.end(), keeps_samples_apart) &&
         std::all_of(graph.outputs.begin(), graph.outputs.end(), is_per_sample);
}

}  // namespace dunnock
