#include "graph/reference.h"

#include <algorithm>

#include "core/error.h"

namespace dunnock {

Tensor evaluate(const Graph& graph, const Node& node, std::span<const Tensor* const> inputs) {
  std::vector<Operand> operands;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& value = graph[node.inputs[i]];
    ensure(inputs[i]->shape() == value.shape && inputs[i]->dtype() == value.encoding.dtype,
           "a tensor has its value's shape and type");
    operands.push_back({*inputs[i], value.encoding});
  }
  const Value& output = graph[node.output];
  Tensor tensor(output.encoding.dtype, output.shape);
  Result result(tensor, output.encoding, node.clamp);
  std::visit([&](const auto& op) { op.evaluate(operands, result); }, node.op);
  return tensor;
}

Tensor evaluate(const Graph& graph, const Node& node, const std::vector<Tensor>& values) {
  std::vector<const Tensor*> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId id : node.inputs)
    inputs.push_back(graph[id].is_constant() ? graph[id].constant.get() : &values[id]);
  return evaluate(graph, node, inputs);
}

bool fold_if_constant(Graph& graph, const Node& node) {
  const auto is_constant = [&](ValueId id) { return graph[id].is_constant(); };
  if (!std::all_of(node.inputs.begin(), node.inputs.end(), is_constant)) return false;
  graph[node.output].constant =
      std::make_shared<const Tensor>(evaluate(graph, node, std::vector<Tensor>{}));
  return true;
}

std::vector<Tensor> trace_reference(const Graph& graph, std::span<const Tensor> inputs) {
  ensure(inputs.size() == graph.inputs.size(), "every input has a tensor");
  std::vector<Tensor> values(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
  for (const Node& node : graph.nodes) values[node.output] = evaluate(graph, node, values);
  return values;
}

std::vector<Tensor> run_reference(const Graph& graph, std::span<const Tensor> inputs) {
  const std::vector<Tensor> values = trace_reference(graph, inputs);
  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ValueId id : graph.outputs)
    outputs.push_back(graph[id].is_constant() ? *graph[id].constant : values[id]);
  return outputs;
}

}  // namespace dunnock
