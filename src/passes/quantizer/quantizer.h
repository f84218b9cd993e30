// Post-training quantization to int8. Graphs are normalized before, and must be normalized after.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "passes/quantizer/bias_correction.h"
#include "passes/quantizer/histogram.h"

namespace dunnock {

/// What a graph's tensors held on the calibration samples.
struct Calibration {
  /// By ValueId, for float activations and for constants other than weights and biases.
  std::vector<Histogram> histograms;
  /// By node, for the input of each float Conv and Dense.
  std::vector<ChannelMeans> input_means;
};

/// Gives the weights of float Conv and Dense nodes int8 codes, with a scale for each channel.
void quantize_weights(Graph& graph);

/// Puts the float nodes between dequantizing and quantizing, and gives their constants codes, as a
/// QDQ file does. Nodes that int8 would ruin are left as they are.
void quantize_activations(Graph& graph, const Calibration& calibration);

}  // namespace dunnock
