#include "formats/onnx/emit_recurrent.h"

#include <cmath>

#include "formats/onnx/clipped_lstm.h"
#include "graph/recurrent_layers.h"

namespace dunnock::onnx {
namespace {

const Attributes& swap_batch_and_steps() {
  static const Attributes kAttributes = {{"perm", std::vector<int64_t>{1, 0, 2}}};
  return kAttributes;
}

Attributes cell_attributes(const Recurrent& op, int64_t units) {
  Attributes attributes = {{"hidden_size", units}};
  if (op.is_reversed) attributes["direction"] = std::string("reverse");
  if (op.cell == Recurrent::kGru) attributes["linear_before_reset"] = int64_t{1};
  if (op.cell == Recurrent::kRelu) attributes["activations"] = std::vector<std::string>{"Relu"};
  return attributes;
}

}  // namespace

std::string RecurrentEmitter::emit(const Node& node,
                                   const std::function<std::vector<std::string>()>& real_inputs) {
  std::vector<std::string>& outputs = layers_[layer_nodes(graph_, uses_, node).front()];
  if (outputs.empty()) outputs = emit_layer(node, real_inputs());
  const Recurrent::Yield yield = node.as<Recurrent>()->yield;
  const bool is_sequence = yield == Recurrent::kSequence;
  const std::string one_direction =
      emitter_.node("Squeeze", {outputs[yield], emitter_.integers({is_sequence ? 1 : 0})});
  return is_sequence ? emitter_.node("Transpose", {one_direction}, swap_batch_and_steps())
                     : one_direction;
}

/// ONNX wants a row for each sample, and an axis of directions.
std::string RecurrentEmitter::first_state(const Node& node, const std::vector<std::string>& inputs,
                                          size_t index) {
  std::string state = inputs[index];
  const Value& value = graph_[node.inputs[index]];
  if (value.shape[0] != graph_[node.output].shape[0] || graph_.has_free_batch) {
    const std::string batch =
        emitter_.node("Shape", {inputs[Recurrent::kSteps]}, {{"end", int64_t{1}}});
    const std::string shape =
        emitter_.node("Concat", {batch, emitter_.integers({1})}, {{"axis", int64_t{0}}});
    state = emitter_.node("Expand", {state, shape});
  }
  return emitter_.node("Unsqueeze", {state, emitter_.integers({0})});
}

/// Gives the last node this many outputs.
std::vector<std::string> RecurrentEmitter::more_outputs(size_t count) {
  std::vector<std::string>& outputs = emitter_.model.nodes.back().outputs;
  while (outputs.size() < count) outputs.push_back(emitter_.tensor_names.claim(outputs[0]));
  return outputs;
}

std::vector<std::string> RecurrentEmitter::emit_layer(const Node& node,
                                                      std::vector<std::string> inputs) {
  const Recurrent& op = *node.as<Recurrent>();
  const int64_t units = graph_[node.output].shape.back();
  const std::string first_axis = emitter_.integers({0});
  std::vector<std::string> states;
  for (size_t i = Recurrent::kFirstHidden; i < inputs.size(); ++i)
    states.push_back(first_state(node, inputs, i));
  const std::string x = emitter_.node("Transpose", {inputs[0]}, swap_batch_and_steps());
  const std::string w = emitter_.node("Unsqueeze", {inputs[Recurrent::kInputWeights], first_axis});
  const std::string r = emitter_.node("Unsqueeze", {inputs[Recurrent::kHiddenWeights], first_axis});
  const std::string b =
      emitter_.node("Reshape", {inputs[Recurrent::kBias], emitter_.integers({1, -1})});

  const bool clips = std::isfinite(op.cell_limit);
  if (clips) {
    const ClippedLstm lstm{emitter_.tensor_names.claim(node.name + "/step"),
                           units,
                           w,
                           r,
                           b,
                           first_axis,
                           emitter_.scalar(-op.cell_limit, DType::kFloat32),
                           emitter_.scalar(op.cell_limit, DType::kFloat32)};
    const std::vector<int64_t> direction = {op.is_reversed ? 1 : 0};
    emitter_.node("Scan", {states[0], states[1], x},
                  {{"body", std::make_shared<const GraphProto>(lstm.body())},
                   {"num_scan_inputs", int64_t{1}},
                   {"scan_input_directions", direction},
                   {"scan_output_directions", direction}});
  } else {
    inputs = {x, w, r, b, ""};
    inputs.insert(inputs.end(), states.begin(), states.end());
    emitter_.node(op.name(), inputs, cell_attributes(op, units));
  }
  emitter_.model.nodes.back().name = node_names_.claim(node.name);
  const std::vector<std::string> outputs = more_outputs(1 + states.size());
  return clips ? std::vector{outputs[2], outputs[0], outputs[1]} : outputs;
}

}  // namespace dunnock::onnx
