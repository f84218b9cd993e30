#include "workflows/calibrate.h"

#include "core/error.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

Graph with_float_activations_as_outputs(Graph graph) {
  graph.outputs.clear();
  for (const Node& node : graph.nodes) {
    if (is_float32(graph[node.output])) graph.outputs.push_back(node.output);
  }
  return graph;
}

void add_constants(const Graph& graph, Calibration& calibration) {
  for (const Node& node : graph.nodes) {
    for (const ValueId id : std::span(node.inputs).first(operand_count(node))) {
      if (graph[id].is_constant())
        calibration[id].add(dequantized(*graph[id].constant, graph[id].encoding).values<float>());
    }
  }
}

}  // namespace

Calibration calibrate(const Graph& graph, const Samples& samples, const cpu::EngineOptions& options,
                      const Progress& progress) {
  Calibration calibration(graph.values.size());
  add_constants(graph, calibration);
  const Graph exposed = with_float_activations_as_outputs(graph);
  const cpu::Engine engine(exposed, options);
  std::vector<Tensor> outputs;
  for (int64_t sample = 0; sample < samples.size(); ++sample) {
    const std::vector<Tensor> inputs = samples.read(sample);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].dtype() != DType::kFloat32) continue;
      Histogram& histogram = calibration[graph.inputs[i]];
      histogram.add(inputs[i].values<float>());
      if (!histogram.is_finite())
        refuse("{}: it holds NaN or an infinity, which has no int8 range", samples.name(sample));
    }
    engine.run(inputs, outputs);
    for (size_t i = 0; i < outputs.size(); ++i)
      calibration[exposed.outputs[i]].add(outputs[i].values<float>());
    if (progress) progress("calibrating", sample + 1, samples.size());
  }
  return calibration;
}

}  // namespace dunnock
