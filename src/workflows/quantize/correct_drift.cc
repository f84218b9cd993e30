#include "workflows/quantize/correct_drift.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "passes/quantizer/bias_correction.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

/// The mean of fewer rows is mostly chance.
constexpr int64_t kLeastRows = 16;
/// A drift whose square is this share of its channel's variance is half taken back.
constexpr double kHalfwayDrift = 0.003;

/// A channel that hardly varies is off by the same everywhere, which a bias undoes. One that is
/// mostly zero is off only where it fires, and a bias would spread that error to all other places.
double steady_part(double drift, double variance) {
  return drift == 0 ? 0 : drift / (1 + kHalfwayDrift * variance / (drift * drift));
}

/// The values that are still to be read, for all samples.
class Wavefront {
 public:
  Wavefront(const Graph& graph, const Samples& samples, const cpu::EngineOptions& options)
      : graph_(graph),
        uses_(graph),
        options_(options),
        count_(samples.size()),
        values_(graph.values.size()) {
    for (int64_t sample = 0; sample < count_; ++sample) {
      std::vector<Tensor> inputs = samples.read(sample);
      for (size_t i = 0; i < inputs.size(); ++i)
        values_[graph.inputs[i]].push_back(std::move(inputs[i]));
    }
  }

  void run(int index) {
    const Node& node = graph_.nodes[index];
    std::vector<ValueId> ids;
    for (const ValueId id : node.inputs) {
      if (!graph_[id].is_constant() && std::ranges::count(ids, id) == 0) ids.push_back(id);
    }
    const cpu::Engine engine(extract(graph_, {&index, 1}), options_);
    for (int64_t sample = 0; sample < count_; ++sample) {
      std::vector<TensorView> inputs;
      inputs.reserve(ids.size());
      for (const ValueId id : ids) {
        const Tensor& input = values_[id][sample];
        inputs.emplace_back(input.dtype(), input.shape(), input.bytes().data());
      }
      std::vector<Tensor> outputs;
      engine.run(inputs, outputs, {});
      values_[node.output].push_back(std::move(outputs[0]));
    }
    for (const ValueId id : ids) {
      if (uses_.readers[id].back() == index) values_[id].clear();
    }
  }

  /// Of each channel of an int8 or float32 value, as real numbers.
  std::vector<double> means(ValueId id) const {
    const Value& value = graph_[id];
    const size_t channels = value.shape.back();
    std::vector<double> means(channels);
    const auto add = [&](auto elements) {
      std::vector<float> sums(channels);
      for (size_t first = 0; first < elements.size(); first += channels) {
        for (size_t i = 0; i < channels; ++i) sums[i] += elements[first + i];
      }
      for (size_t i = 0; i < channels; ++i) means[i] += sums[i];
    };
    for (const Tensor& tensor : values_[id])
      is_int8(value) ? add(tensor.values<int8_t>()) : add(tensor.values<float>());
    for (double& mean : means) {
      mean /= static_cast<double>(count_ * value.size()) / static_cast<double>(channels);
      if (is_int8(value)) mean = (mean - value.encoding.zero_point()) * value.encoding.scale();
    }
    return means;
  }

 private:
  const Graph& graph_;
  Uses uses_;
  cpu::EngineOptions options_;
  int64_t count_;
  std::vector<std::vector<Tensor>> values_;
};

}  // namespace

void correct_drift(Graph& graph, const std::vector<ChannelStats>& wanted, const Samples& samples,
                   const cpu::EngineOptions& options) {
  if (std::ranges::count_if(graph.nodes, has_weights) != std::ssize(wanted)) return;
  std::map<int, const ChannelStats*> layers;
  auto stats = wanted.begin();
  bool has_rounded = false;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    has_rounded = has_rounded || graph[graph.nodes[index].output].is_quantized();
    if (!has_weights(graph.nodes[index])) continue;
    const Value& input = graph[graph.nodes[index].inputs[0]];
    if (has_rounded && (is_int8(input) || is_float32(input)) && !input.is_constant() &&
        std::ssize(*stats) == input.shape.back() &&
        input.size() * samples.size() >= kLeastRows * std::max<int64_t>(1, input.shape.back())) {
      layers[index] = &*stats;
    }
    ++stats;
  }

  Wavefront wavefront(graph, samples, options);
  int next = 0;
  for (const auto& [index, input] : layers) {
    while (next < index) wavefront.run(next++);
    Node& node = graph.nodes[index];
    std::vector<double> drifts = wavefront.means(node.inputs[0]);
    for (size_t i = 0; i < drifts.size(); ++i)
      drifts[i] = steady_part(drifts[i] - input->mean(i), input->variance(i));
    if (std::isfinite(std::accumulate(drifts.begin(), drifts.end(), 0.0)))
      take_out_of_bias(graph, node, drifts);
  }
}

}  // namespace dunnock
