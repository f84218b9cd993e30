#include "workflows/quantize/int8.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "passes/pipeline.h"
#include "passes/quantizer/choices.h"
#include "passes/quantizer/equalize.h"
#include "passes/quantizer/quantizer.h"
#include "passes/quantizer/saturation.h"
#include "passes/traits.h"
#include "workflows/quantize/calibrate.h"
#include "workflows/quantize/correct_drift.h"

namespace dunnock {
namespace {

/// Equalizing needs only rough ranges, so it looks at a quarter of the samples, but at least at
/// this many, and at as many as this much work covers.
constexpr int64_t kLeastSamplesToEqualize = 16;
constexpr int64_t kCheapMacs = 100'000'000;
/// Correcting drift holds a few tensors for all of those samples at once.
constexpr int64_t kMostValuesHeld = 1 << 26;

int64_t samples_to_equalize(const Graph& graph, int64_t total) {
  int64_t macs = 1;
  int64_t largest = 1;
  for (const Node& node : graph.nodes) {
    macs += mac_count(graph, node);
    largest = std::max(largest, graph[node.output].size());
  }
  const int64_t wanted = std::max({total / 4, kLeastSamplesToEqualize, kCheapMacs / macs});
  return std::clamp<int64_t>(kMostValuesHeld / largest, 1, wanted);
}

}  // namespace

Shrinker int8_shrinker(const Graph& graph, const Samples& samples,
                       const cpu::EngineOptions& options, const Progress& progress) {
  Graph prepared = graph;
  clamp_before_activations(prepared);
  const Samples some = samples.choose(samples_to_equalize(graph, samples.size()));
  Calibration rough = calibrate(prepared, some, options, Purpose::kEqualizing, progress);
  equalize(prepared, rough);
  std::vector<ChannelStats> layer_inputs;
  for (const Node& node : prepared.nodes) {
    if (has_weights(node)) layer_inputs.push_back(rough.channels[node.inputs[0]]);
  }
  const auto calibration = std::make_shared<const Calibration>(
      calibrate(prepared, samples, options, Purpose::kRounding, progress));

  const std::vector<int> layers = float_layer_nodes(graph);
  const std::vector<int> prepared_layers = float_layer_nodes(prepared);
  std::map<int, int> prepared_nodes;
  for (size_t i = 0; i < layers.size(); ++i) prepared_nodes[layers[i]] = prepared_layers[i];
  const auto rounded = [=](const std::set<int>& kept) {
    std::set<int> nodes;
    for (const int node : kept) nodes.insert(prepared_nodes.at(node));
    Graph result = prepared;
    quantize_activations(result, *calibration, nodes);
    return normalize(std::move(result));
  };
  const auto corrected = [=](const std::set<int>& kept) {
    Graph result = rounded(kept);
    if (result.first_state.empty()) correct_drift(result, layer_inputs, some, options);
    return result;
  };
  const Graph whole = corrected({});
  return {
      .layers = layers,
      .graph = [=](const std::set<int>& kept) { return kept.empty() ? whole : corrected(kept); },
      .draft = rounded};
}

}  // namespace dunnock
