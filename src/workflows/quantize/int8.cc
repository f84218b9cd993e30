#include "workflows/quantize/int8.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "passes/pipeline.h"
#include "passes/quantizer/choices.h"
#include "passes/quantizer/equalize.h"
#include "passes/quantizer/quantizer.h"
#include "passes/quantizer/saturation.h"
#include "passes/traits.h"
#include "workflows/model_state.h"
#include "workflows/quantize/calibrate.h"
#include "workflows/quantize/correct_drift.h"
#include "workflows/quantize/score.h"

namespace dunnock {
namespace {

/// Equalizing needs only rough ranges, so it looks at a quarter of the samples, but at least at
/// this many, and at as many as this much work covers.
constexpr int64_t kLeastSamplesToEqualize = 16;
constexpr int64_t kCheapMacs = 100'000'000;
/// Correcting drift holds a few tensors for all of those samples at once.
constexpr int64_t kMostValuesHeld = 1 << 26;
constexpr int64_t kSamplesToCompare = 16;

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
  const auto corrected = [=](Graph result) {
    correct_drift(result, layer_inputs, some, options);
    return result;
  };

  // Correcting drift helps some networks much and harms others, so it is tried.
  const Graph plain = rounded({});
  std::optional<Graph> better;
  if (graph.first_state.empty()) {
    const RunOptions run{.isa = options.isa};
    const Baseline baseline(model_of(graph, run), samples.choose(kSamplesToCompare, 1));
    const auto noise = [&](const Graph& trial) {
      return baseline.drop_of(model_of(trial, run)).noise;
    };
    if (Graph trial = corrected(plain); noise(trial) < noise(plain)) better = std::move(trial);
  }
  return {layers, [=](const std::set<int>& kept) {
            if (kept.empty()) return better.value_or(plain);
            return better ? corrected(rounded(kept)) : rounded(kept);
          }};
}

}  // namespace dunnock
