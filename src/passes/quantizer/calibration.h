#pragma once

#include <map>
#include <vector>

#include "graph/graph.h"
#include "passes/quantizer/channel_stats.h"
#include "passes/quantizer/histogram.h"
#include "passes/quantizer/patches.h"

namespace dunnock {

/// What a graph's tensors held on the calibration samples, by ValueId. It covers float activations,
/// and constants other than weights and biases.
struct Calibration {
  explicit Calibration(const Graph& graph)
      : histograms(graph.values.size()), channels(graph.values.size()) {}

  /// Several threads may add to different values at once.
  void add(ValueId id, const Tensor& tensor) {
    const std::span<const float> values = tensor.values<float>();
    const int64_t count = tensor.shape().empty() ? 1 : tensor.shape().back();
    histograms[id].add(values, channels[id].add(values, count));
  }

  std::vector<Histogram> histograms;
  std::vector<ChannelStats> channels;
  /// By node, for some of the layers.
  std::map<int, Patches> patches;
};

}  // namespace dunnock
