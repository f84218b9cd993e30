#include "workflows/quantize/calibrate.h"

#include <algorithm>

#include "core/error.h"
#include "graph/state.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

Graph with_float_activations_as_outputs(Graph graph) {
  const std::vector<ValueId> state(state_outputs(graph).begin(), state_outputs(graph).end());
  graph.outputs.clear();
  for (const Node& node : graph.nodes) {
    if (is_float32(graph[node.output]) && std::ranges::count(state, node.output) == 0)
      graph.outputs.push_back(node.output);
  }
  graph.outputs.insert(graph.outputs.end(), state.begin(), state.end());
  return graph;
}

Calibration of_constants(const Graph& graph) {
  Calibration calibration(graph);
  for (const Node& node : graph.nodes) {
    for (const ValueId id : std::span(node.inputs).first(operand_count(node))) {
      if (graph[id].is_constant()) calibration.add(id, float_values(graph[id]));
    }
  }
  return calibration;
}

}  // namespace

Calibration calibrate(const Graph& graph, const Samples& samples, const cpu::EngineOptions& options,
                      Purpose purpose, const Progress& progress) {
  Calibration calibration = of_constants(graph);
  const Uses uses(graph);
  for (int i = 0; i < std::ssize(graph.nodes) && purpose == Purpose::kRounding; ++i) {
    if (Patches::are_worth_it(graph, graph.nodes[i]))
      calibration.patches.try_emplace(i, graph, graph.nodes[i], samples.size());
  }
  const auto observe = [&](ValueId id, const Tensor& tensor) {
    calibration.add(id, tensor);
    const int only_reader = uses.sole_reader(id);
    const Op over_rows = Softmax{static_cast<int>(tensor.shape().size()) - 1};
    if (only_reader != Uses::kNone && graph.nodes[only_reader].op == over_rows)
      calibration.histograms[id].add_peaks(tensor.values<float>(), tensor.shape().back());
    for (const int reader : uses.readers[id]) {
      const auto patches = calibration.patches.find(reader);
      if (patches != calibration.patches.end()) patches->second.add(tensor);
    }
  };
  const char* stage = purpose == Purpose::kEqualizing ? "equalizing" : "calibrating";
  const Graph exposed = with_float_activations_as_outputs(graph);
  const cpu::Engine engine(exposed, options);
  std::vector<Tensor> outputs;
  const auto run = [&](int64_t sample, const std::vector<Tensor>& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].dtype() == DType::kFloat32) observe(graph.inputs[i], inputs[i]);
      if (!calibration.histograms[graph.inputs[i]].is_finite())
        refuse("{}: it holds NaN or an infinity, which has no int8 range", samples.name(sample));
    }
    engine.run(inputs, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].dtype() == DType::kFloat32) observe(exposed.outputs[i], outputs[i]);
    }
  };
  std::vector<Tensor> state = with_first_state(graph, {});
  for (int64_t sample = 0; sample < samples.size(); ++sample) {
    std::vector<Tensor> inputs = with_first_state(graph, samples.read(sample));
    run(sample, inputs);
    if (has_state(graph)) {
      // The model may be called on its own or in a stream, so ranges must suit both.
      std::ranges::move(state, inputs.end() - std::ssize(state));
      run(sample, inputs);
      state.assign(outputs.end() - std::ssize(state), outputs.end());
    }
    if (progress) progress(stage, sample + 1, samples.size());
  }
  for (auto& [node, patches] : calibration.patches) patches.finish();
  return calibration;
}

}  // namespace dunnock
