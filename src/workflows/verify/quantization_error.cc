#include <cmath>

#include "dunnock/verify.h"
#include "graph/print.h"
#include "graph/reference.h"
#include "passes/layer_names.h"
#include "workflows/model_state.h"
#include "workflows/verify/inputs.h"
#include "workflows/verify/real_results.h"

namespace dunnock {
namespace {

class SignalToNoise {
 public:
  void add(const Tensor& signal, const std::vector<double>& rounded) {
    for (int64_t i = 0; i < signal.size(); ++i) {
      const double real = signal.get(i);
      if (!std::isfinite(real)) continue;
      const double error = static_cast<float>(rounded[i]) - real;
      signal_ += real * real;
      noise_ += error * error;
    }
  }
  double decibels() const { return noise_ == 0 ? INFINITY : 10 * std::log10(signal_ / noise_); }

 private:
  double signal_ = 0;
  double noise_ = 0;
};

int64_t count_clipped(const Tensor& reals, const Encoding& encoding) {
  const CodeRange codes = encoding.codes();
  int64_t count = 0;
  for (const double real : reals.values<float>()) {
    const double code = real / encoding.scale() + encoding.zero_point();
    count += code < codes.lowest - 0.5 || code > codes.highest + 0.5 ? 1 : 0;
  }
  return count;
}

struct ErrorSums {
  SignalToNoise own;
  SignalToNoise total;
  int64_t clipped = 0;
};

}  // namespace

std::vector<LayerError> quantization_error(const Model& model, const VerifyOptions& options) {
  const Graph& graph = model.state().graph();
  std::map<int, ErrorSums> sums;
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    if (graph[graph.nodes[node].output].is_quantized()) sums[node] = {};
  }
  if (sums.empty()) return {};

  const Graph unrounded_graph = without_rounding(graph);
  const VerifySamples samples(graph, options);
  for (int64_t sample = 0; sample < samples.size(); ++sample) {
    const std::vector<Tensor> inputs = samples.read(sample);
    const std::vector<Tensor> values = trace_reference(graph, inputs);
    const std::vector<Tensor> unrounded = trace_reference(unrounded_graph, inputs);
    for (auto& [node, layer] : sums) {
      const ValueId id = graph.nodes[node].output;
      const std::vector<double> rounded = reals_of(values[id], graph[id].encoding);
      const Tensor real = real_result(graph, node, values);
      layer.own.add(real, rounded);
      layer.total.add(unrounded[id], rounded);
      layer.clipped += count_clipped(real, graph[id].encoding);
    }
    if (options.progress) options.progress("measuring error", sample + 1, samples.size());
  }

  const std::vector<std::string> names = layer_names(graph);
  std::vector<LayerError> errors;
  for (const auto& [index, layer] : sums) {
    const Node& node = graph.nodes[index];
    const double count = std::max<int64_t>(1, samples.size() * graph[node.output].size());
    errors.push_back({names[index], node.name, describe(graph, node), layer.own.decibels(),
                      layer.total.decibels(), layer.clipped / count});
  }
  return errors;
}

}  // namespace dunnock
