#include "workflows/profile/output_errors.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/error.h"
#include "passes/layer_names.h"

namespace dunnock {
namespace {

/// Sums over each channel of a true tensor and of its approximation.
class ChannelErrors {
 public:
  void add(const Tensor& truth, const Tensor& approximation) {
    channels_.resize(truth.shape().empty() ? 1 : truth.shape().back());
    const float* found = approximation.values<float>().data();
    size_t channel = 0;
    for (const double wanted : truth.values<float>()) {
      const double error = *found++ - wanted;
      Sums& sums = channels_[channel];
      if (++channel == channels_.size()) channel = 0;
      if (!std::isfinite(error)) continue;
      sums.signal += wanted * wanted;
      sums.noise += error * error;
      sums.cross += error * wanted;
    }
  }

  /// Equalization multiplies a layer's channels by factors that the next layer takes out again. If
  /// `may_be_rescaled`, and such factors explain most of the difference, they are no error.
  double share(bool may_be_rescaled) const {
    Sums all;
    double unexplained = 0;
    for (const auto& [signal, noise, cross] : channels_) {
      all.signal += signal;
      all.noise += noise;
      const double power = signal + 2 * cross + noise;
      unexplained += power > 0 ? std::max(0.0, signal * noise - cross * cross) / power : signal;
    }
    const double noise = may_be_rescaled && unexplained < all.noise / 2 ? unexplained : all.noise;
    return all.signal > 0 ? std::sqrt(noise / all.signal) : noise > 0 ? 1 : 0;
  }

 private:
  struct Sums {
    double signal = 0;
    double noise = 0;
    double cross = 0;
  };
  std::vector<Sums> channels_;
};

void expect_same_edges(const Graph& shown, const Graph& other) {
  const auto shapes = [](const Graph& graph) {
    std::string text;
    for (const ValueId id : graph.inputs) text += to_string(graph[id].shape) + " ";
    text += "to";
    for (const ValueId id : graph.outputs) text += " " + to_string(graph[id].shape);
    return text;
  };
  if (shapes(shown) != shapes(other))
    refuse("the model takes {}, but its original takes {}", shapes(shown), shapes(other));
}

/// For each node of `shown`, the same layer's output in `other`, by the file's name for the node or
/// else by the short one.
std::map<int, ValueId> counterparts(const Graph& shown, const Graph& other) {
  std::map<std::string, const Node*> by_name;
  std::map<std::string, const Node*> by_short_name;
  const std::vector<std::string> other_names = layer_names(other);
  for (size_t i = 0; i < other.nodes.size(); ++i)
    by_name[other.nodes[i].name] = by_short_name[other_names[i]] = &other.nodes[i];
  const std::vector<std::string> names = layer_names(shown);
  std::map<int, ValueId> found;
  for (int i = 0; i < std::ssize(names); ++i) {
    const Node& node = shown.nodes[i];
    for (const Node* twin : {by_name[node.name], by_short_name[names[i]]}) {
      if (twin != nullptr && twin->op.index() == node.op.index() &&
          other[twin->output].shape == shown[node.output].shape)
        found.try_emplace(i, twin->output);
    }
  }
  return found;
}

void add_real_output(Graph& graph, ValueId id) {
  graph.outputs.push_back(graph.add_node(graph[id].name + "/real", Identity{}, {id}, Encoding{}));
}

/// Its outputs are the real values of its own, and then of `values`.
Graph with_real_outputs(Graph graph, const std::vector<ValueId>& values) {
  for (const ValueId id : std::exchange(graph.outputs, {})) add_real_output(graph, id);
  for (const ValueId id : values) add_real_output(graph, id);
  return graph;
}

}  // namespace

OutputErrors output_errors(const Graph& shown, const Graph& other, bool is_other_true,
                           const Samples& samples, const cpu::EngineOptions& options,
                           const Progress& progress) {
  expect_same_edges(shown, other);
  const std::map<int, ValueId> twins = counterparts(shown, other);
  std::vector<ValueId> own_values;
  std::vector<ValueId> other_values;
  for (const auto& [node, twin] : twins) {
    own_values.push_back(shown.nodes[node].output);
    other_values.push_back(twin);
  }
  const cpu::Engine own_engine(with_real_outputs(shown, own_values), options);
  const cpu::Engine other_engine(with_real_outputs(other, other_values), options);

  std::vector<ChannelErrors> sums(shown.outputs.size() + twins.size());
  std::vector<Tensor> own;
  std::vector<Tensor> others;
  for (int64_t sample = 0; sample < samples.size(); ++sample) {
    std::vector<Tensor> inputs = samples.read(sample);
    own_engine.run(inputs, own);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Encoding& from = shown[shown.inputs[i]].encoding;
      const Encoding& to = other[other.inputs[i]].encoding;
      if (from != to) inputs[i] = quantized(dequantized(inputs[i], from), to);
    }
    other_engine.run(inputs, others);
    for (size_t i = 0; i < sums.size(); ++i)
      sums[i].add((is_other_true ? others : own)[i], (is_other_true ? own : others)[i]);
    if (progress) progress("measuring error", sample + 1, samples.size());
  }

  OutputErrors errors{std::vector<std::optional<double>>(shown.nodes.size())};
  auto next = sums.begin();
  for (size_t i = 0; i < shown.outputs.size(); ++i)
    errors.model = std::max(errors.model, next++->share(false));
  const Uses uses(shown);
  for (const auto& [index, twin] : twins) {
    const Node& node = shown.nodes[index];
    errors.layers[index] = next++->share(!uses.is_output[node.output]);
  }
  return errors;
}

}  // namespace dunnock
