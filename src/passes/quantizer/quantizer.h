// Post-training quantization to int8. Graphs are normalized before, and must be normalized after.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "passes/quantizer/histogram.h"

namespace dunnock {

/// By ValueId, what each float activation held on the calibration samples, and what each constant
/// holds that is not a layer's weights.
using Calibration = std::vector<Histogram>;

/// Gives the weights of float Conv and Dense nodes int8 codes, with a scale for each channel.
void quantize_weights(Graph& graph);

/// Puts the float nodes between dequantizing and quantizing, and gives their constants codes, as a
/// QDQ file does. Nodes that int8 would ruin are left as they are.
void quantize_activations(Graph& graph, const Calibration& calibration);

/// By node, whether it is float and should become int8.
std::vector<bool> choose_nodes(const Graph& graph, const Calibration& calibration);

/// By ValueId, the int8 encoding that each float activation gets if a chosen node touches it.
std::vector<Encoding> choose_encodings(const Graph& graph, const Calibration& calibration,
                                       const std::vector<bool>& is_chosen);

}  // namespace dunnock
