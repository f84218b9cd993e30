#include "formats/onnx/state_ports.h"

#include <algorithm>

#include "core/error.h"
#include "graph/state.h"

namespace dunnock::onnx {

StatePorts state_ports(const ModelProto& model) {
  StatePorts state;
  for (const ValueInfoProto& input : model.inputs) {
    const auto entry = model.metadata.find(std::string(kStateKey) + input.name);
    if (entry == model.metadata.end()) continue;
    const auto first = std::ranges::find(model.initializers, input.name, &TensorProto::name);
    const auto next = std::ranges::find(model.outputs, entry->second, &ValueInfoProto::name);
    if (first == model.initializers.end() || next == model.outputs.end()) {
      refuse(
          "the metadata '{}' calls an input state, but it has no initializer, or '{}' is no output",
          entry->first, entry->second);
    }
    state.emplace_back(&*first, &*next);
  }
  return state;
}

std::vector<const ValueInfoProto*> outputs_before_state(const GraphProto& graph,
                                                        const StatePorts& state) {
  std::vector<const ValueInfoProto*> outputs;
  for (const ValueInfoProto& output : graph.outputs) {
    if (std::ranges::count(state, &output, &StatePorts::value_type::second) == 0)
      outputs.push_back(&output);
  }
  for (const auto& [first, next] : state) outputs.push_back(next);
  return outputs;
}

void declare_state(const Graph& graph, ModelProto& model) {
  for (size_t i = 0; i < graph.first_state.size(); ++i) {
    const std::string& name = model.inputs[given_inputs(graph).size() + i].name;
    model.initializers.push_back({name, graph.first_state[i]});
    model.metadata[std::string(kStateKey) + name] =
        model.outputs[given_outputs(graph).size() + i].name;
  }
}

}  // namespace dunnock::onnx
