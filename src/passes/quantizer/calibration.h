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

  /// Some or all of the value's rows.
  void add(ValueId id, std::span<const float> rows, int64_t row_size) {
    histograms[id].add(rows, channels[id].add(rows, row_size));
  }

  std::vector<Histogram> histograms;
  std::vector<ChannelStats> channels;
  /// By node, for some of the layers.
  std::map<int, Patches> patches;
};

}  // namespace dunnock
