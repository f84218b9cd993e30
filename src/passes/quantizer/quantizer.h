// Post-training quantization to int8. Graphs are normalized before, and must be normalized after.
#pragma once

#include <set>

#include "graph/graph.h"
#include "passes/quantizer/calibration.h"

namespace dunnock {

/// Gives the weights of float Conv and Dense nodes int8 codes, with a scale for each channel.
void quantize_weights(Graph& graph);

/// Puts the float nodes between dequantizing and quantizing, and gives their constants codes, as a
/// QDQ file does. Nodes that int8 would ruin are left as they are, and so are the layers in `kept`,
/// by node, with the light nodes that follow them.
void quantize_activations(Graph& graph, const Calibration& calibration, const std::set<int>& kept);

}  // namespace dunnock
