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
    if (node.is<Scatter>()) return false;
    if (node.is<Lookup>() && !graph[node.inputs[0]].is_constant() &&
        (node.as<Lookup>()->table_axis == 0 || !graph[node.inputs[1]].is_constant()))
      return false;
    if (node.is<Concat>() && node.as<Concat>()->axis == 0) return false;
    if (node.is<Transpose>() && !node.as<Transpose>()->permutation.empty() &&
        node.as<Transpose>()->permutation[0] != 0)
      return false;
    return is_per_sample(node.output);
  };
  return std::all_of(graph.nodes.begin(), graph.nodes.end(), keeps_samples_apart) &&
         std::all_of(graph.outputs.begin(), graph.outputs.end(), is_per_sample);
}

std::optional<Graph> for_one_sample(const Graph& graph) {
  if (graph.inputs.empty() || graph[graph.inputs[0]].shape.size() < 2) return std::nullopt;
  const int64_t batch = graph[graph.inputs[0]].shape[0];
  if (batch < 2) return std::nullopt;

  Graph single = graph;
  single.has_free_batch = true;
  for (Node& node : single.nodes) {
    if (!node.is<Reshape>() || graph[node.output].shape.empty()) continue;
    Shape& shape = node.as<Reshape>()->shape = graph[node.output].shape;
    shape[0] = -1;
  }
  try {
    single = with_batch(std::move(single), 1);
    const Graph restored = with_batch(single, batch);
    const bool comes_back =
        std::ranges::equal(restored.values, graph.values, {}, &Value::shape, &Value::shape);
    if (comes_back && has_independent_samples(single)) return single;
  } catch (const Error&) {
    // Something in the graph has the batch size built in.
    return std::nullopt;
  }
  return std::nullopt;
}

}  // namespace dunnock
