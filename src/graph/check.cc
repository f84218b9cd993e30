#include "graph/check.h"

#include "core/error.h"
#include "graph/print.h"
#include "graph/recurrent_layers.h"
#include "graph/state.h"

namespace dunnock {
namespace {

void check_value(const Value& value) {
  within(fmt::format("tensor '{}'", value.name), [&] {
    check_encoding(value.encoding, value.shape);
    if (value.is_constant()) {
      ensure(
          value.constant->shape() == value.shape && value.constant->dtype() == value.encoding.dtype,
          "a constant has its value's shape and type");
    } else if (value.encoding.is_per_axis()) {
      refuse("it has a scale for each channel, which only constants may have");
    }
  });
}

void check_weights(const Graph& graph, const Node& node) {
  const Value& weights = graph[node.inputs[1]];
  const Value& bias = graph[node.inputs[2]];
  if (!weights.is_constant() || !bias.is_constant())
    refuse("its weights and bias must be constants");
  if (!graph[node.output].is_quantized()) return;
  if (!weights.is_quantized() || !weights.encoding.is_scaled_by_row()) {
    refuse("its weights are {}, but need one scale, or one for each output channel",
           to_string(weights.encoding));
  }
  if (bias.encoding != Encoding{DType::kInt32})
    refuse("its bias is {}, but must be int32", to_string(bias.encoding));
}

void check_node(const Graph& graph, const Node& node, const std::vector<bool>& is_written) {
  const Value& output = graph[node.output];
  if (is_written[node.output]) refuse("it writes '{}', which already has a value", output.name);
  check_value(output);
  for (const ValueId id : node.inputs) {
    const Value& input = graph[id];
    if (!is_written[id]) refuse("it reads '{}' before anything writes it", input.name);
    if (input.is_constant()) check_value(input);
    if (!input.is_constant() && !node.is<Identity>() && !node.is<TopIndices>() &&
        !node.is<Recurrent>() && input.is_quantized() != output.is_quantized()) {
      refuse("its input is {} but its output is {}", to_string(input.encoding),
             to_string(output.encoding));
    }
    if (node.is<MatMul>() && output.is_quantized() && input.encoding.scales.size() != 1) {
      refuse("each of its inputs needs one scale");
    }
  }
  if (const Shape shape = graph.infer(node.op, node.inputs); shape != output.shape) {
    refuse("its output is declared as {}, but is {}", to_string(output.shape), to_string(shape));
  }
  if (!(node.clamp.min <= node.clamp.max))
    refuse("it clamps to the empty range {},{}", node.clamp.min, node.clamp.max);
  if (node.is<Conv>() || node.is<Dense>()) check_weights(graph, node);
  if (node.is<Recurrent>()) check_recurrent(graph, node);
}

}  // namespace

void check(const Graph& graph) {
  std::vector<bool> is_written(graph.values.size());
  for (size_t id = 0; id < graph.values.size(); ++id)
    is_written[id] = graph.values[id].is_constant();
  for (const ValueId input : graph.inputs) {
    check_value(graph[input]);
    is_written[input] = true;
  }

  std::string faults;
  for (const Node& node : graph.nodes) {
    try {
      check_node(graph, node, is_written);
    } catch (const Error& error) {
      faults += fmt::format("\n  node '{}' ({}): {}", node.name, operator_name(graph, node),
                            error.what());
    }
    is_written[node.output] = true;
  }
  for (const ValueId output : graph.outputs) {
    if (!is_written[output])
      faults += fmt::format("\n  nothing writes the output '{}'", graph[output].name);
  }
  if (!faults.empty()) refuse("the graph is not valid:{}", faults);
  check_state(graph);
}

}  // namespace dunnock
