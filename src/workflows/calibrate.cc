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

class Observer {
 public:
  explicit Observer(const Graph& graph)
      : graph_(graph),
        uses_(graph),
        calibration_{std::vector<Histogram>(graph.values.size()),
                     std::vector<ChannelMeans>(graph.nodes.size())} {
    for (const Node& node : graph.nodes) {
      for (const ValueId id : std::span(node.inputs).first(operand_count(node))) {
        if (graph[id].is_constant()) observe(id, float_values(graph[id]));
      }
    }
  }

  void observe(ValueId id, const Tensor& tensor) {
    if (tensor.dtype() != DType::kFloat32) return;
    calibration_.histograms[id].add(tensor.values<float>());
    for (const int reader : uses_.readers[id]) {
      if (has_weights(graph_.nodes[reader])) calibration_.input_means[reader].add(tensor);
    }
  }

  Calibration& calibration() { return calibration_; }

 private:
  const Graph& graph_;
  Uses uses_;
  Calibration calibration_;
};

}  // namespace

Calibration calibrate(const Graph& graph, const Samples& samples, const cpu::EngineOptions& options,
                      const Progress& progress) {
  Observer observer(graph);
  const Graph exposed = with_float_activations_as_outputs(graph);
  const cpu::Engine engine(exposed, options);
  std::vector<Tensor> outputs;
  for (int64_t sample = 0; sample < samples.size(); ++sample) {
    const std::vector<Tensor> inputs = samples.read(sample);
    for (size_t i = 0; i < inputs.size(); ++i) {
      observer.observe(graph.inputs[i], inputs[i]);
      if (!observer.calibration().histograms[graph.inputs[i]].is_finite())
        refuse("{}: it holds NaN or an infinity, which has no int8 range", samples.name(sample));
    }
    engine.run(inputs, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) observer.observe(exposed.outputs[i], outputs[i]);
    if (progress) progress("calibrating", sample + 1, samples.size());
  }
  return std::move(observer.calibration());
}

}  // namespace dunnock
