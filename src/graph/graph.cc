#include "graph/graph.h"

#include <algorithm>
#include <functional>

#include "core/error.h"

namespace dunnock {
namespace {

ValueId append(std::vector<Value>& values, Value value) {
  element_count(value.shape);
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

/// Whether an earlier node does the work of this Recurrent one. A layer's nodes stand together, but
/// for a few that move their results.
bool follows_own_layer(const Graph& graph, const Node& node) {
  constexpr ptrdiff_t kReach = 8;
  const Node* first = graph.nodes.data();
  if (std::less()(&node, first) || !std::less()(&node, first + graph.nodes.size())) return false;
  return std::any_of(&node - std::min(kReach, &node - first), &node,
                     [&](const Node& other) { return other.inputs == node.inputs; });
}

}  // namespace

ValueId Graph::add_input(std::string name, Shape shape, Encoding encoding) {
  return inputs.emplace_back(
      append(values, {std::move(name), std::move(shape), std::move(encoding)}));
}

ValueId Graph::add_constant(std::string name, Tensor tensor, Encoding encoding) {
  encoding.dtype = tensor.dtype();
  auto shared = std::make_shared<const Tensor>(std::move(tensor));
  return append(values, {std::move(name), shared->shape(), std::move(encoding), shared});
}

ValueId Graph::add_node(std::string name, Op op, std::vector<ValueId> node_inputs,
                        std::optional<Encoding> encoding, Clamp clamp) {
  Shape shape = infer(op, node_inputs);
  const ValueId output = append(
      values,
      {name, std::move(shape), encoding ? std::move(*encoding) : values[node_inputs[0]].encoding});
  nodes.push_back({std::move(name), std::move(op), std::move(node_inputs), output, clamp});
  return output;
}

Shape Graph::infer(const Op& op, const std::vector<ValueId>& node_inputs) const {
  std::vector<Shape> shapes;
  shapes.reserve(node_inputs.size());
  for (const ValueId input : node_inputs) shapes.push_back(values[input].shape);
  Shape shape = std::visit([&](const auto& known) { return known.infer(shapes); }, op);
  element_count(shape);
  return shape;
}

Uses::Uses(const Graph& graph)
    : writer(graph.values.size(), kNone),
      readers(graph.values.size()),
      is_output(graph.values.size()) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const ValueId input : graph.nodes[index].inputs) readers[input].push_back(index);
    writer[graph.nodes[index].output] = index;
  }
  for (const ValueId output : graph.outputs) is_output[output] = true;
}

Graph with_batch(Graph graph, int64_t batch) {
  for (const ValueId input : graph.inputs) {
    if (graph[input].shape.empty()) refuse("input '{}' has no batch axis", graph[input].name);
    graph[input].shape[0] = batch;
  }
  for (const Node& node : graph.nodes) {
    graph[node.output].shape = within(fmt::format("node '{}' at batch {}", node.name, batch),
                                      [&] { return graph.infer(node.op, node.inputs); });
  }
  return graph;
}

Graph extract(const Graph& graph, std::span<const int> nodes) {
  Graph part;
  std::map<ValueId, ValueId> copies;
  for (const int index : nodes) {
    Node node = graph.nodes[index];
    for (ValueId& input : node.inputs) {
      if (!copies.contains(input)) {
        copies[input] = append(part.values, graph[input]);
        if (!graph[input].is_constant()) part.inputs.push_back(copies[input]);
      }
      input = copies[input];
    }
    const ValueId original = node.output;
    node.output = copies[original] = append(part.values, graph[original]);
    part.outputs = {node.output};
    part.nodes.push_back(std::move(node));
  }
  return part;
}

int64_t mac_count(const Graph& graph, const Node& node) {
  const int64_t outputs = graph[node.output].size();
  if (node.is<MatMul>()) return outputs * graph[node.inputs[0]].shape.back();
  if (node.is<Recurrent>() && !follows_own_layer(graph, node)) {
    return extent(graph[node.inputs[Recurrent::kSteps]].shape, 0, 2) *
           (graph[node.inputs[Recurrent::kInputWeights]].size() +
            graph[node.inputs[Recurrent::kHiddenWeights]].size());
  }
  if (!node.is<Conv>() && !node.is<Dense>()) return 0;
  const Shape& weights = graph[node.inputs[1]].shape;
  return outputs * extent(weights, 1, weights.size());
}

}  // namespace dunnock
