#include "graph/recurrent_layers.h"

#include <algorithm>

#include "core/error.h"

namespace dunnock {

std::vector<int> layer_nodes(const Graph& graph, const Uses& uses, const Node& node) {
  const Recurrent& op = *node.as<Recurrent>();
  std::vector<int> nodes;
  for (const int reader : uses.readers[node.inputs[Recurrent::kSteps]]) {
    const Node& other = graph.nodes[reader];
    if (other.is<Recurrent>() && other.as<Recurrent>()->yielding(op.yield) == op &&
        other.inputs == node.inputs) {
      nodes.push_back(reader);
    }
  }
  return nodes;
}

std::optional<RecurrentForm> integer_form(const Graph& graph, const Node& node,
                                          const Encoding& steps) {
  const auto constant = [&](Recurrent::Input input) {
    const Value& value = graph[node.inputs[input]];
    return Operand{*value.constant, value.encoding};
  };
  return integer_form(*node.as<Recurrent>(), steps, constant(Recurrent::kInputWeights),
                      constant(Recurrent::kHiddenWeights), constant(Recurrent::kBias));
}

void check_recurrent(const Graph& graph, const Node& node) {
  for (size_t i = Recurrent::kInputWeights; i < node.inputs.size(); ++i) {
    const Value& input = graph[node.inputs[i]];
    if (i < Recurrent::kFirstHidden && !input.is_constant())
      refuse("its weights and bias must be constants");
    if (!input.is_constant() && input.encoding != Encoding{})
      refuse("its state is {}, but must be float32", to_string(input.encoding));
  }
  ensure(node.clamp.is_open(), "a recurrent node has no clamp");
  const Value& steps = graph[node.inputs[Recurrent::kSteps]];
  const Value& output = graph[node.output];
  if (steps.is_quantized() && !integer_form(graph, node, steps.encoding))
    refuse("its weights are not symmetric int8, or are too large for the integer algorithm");
  if (output.is_quantized() &&
      !(steps.is_quantized() && recurrent_output_multiplier(output.encoding))) {
    refuse("it cannot make {} of {}", to_string(output.encoding), to_string(steps.encoding));
  }
}

}  // namespace dunnock
