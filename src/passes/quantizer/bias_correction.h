#pragma once

#include <vector>

#include "graph/graph.h"
#include "passes/quantizer/channel_stats.h"

namespace dunnock {

/// The rounding errors of weights do not cancel, because inputs do not average zero. This takes out
/// of a float bias what the node's symmetric int8 weights add to each output on average, beside the
/// `original` ones.
void correct_bias(const Graph& graph, const Node& node, const Tensor& original,
                  const ChannelStats& input, Tensor& bias);

/// Takes out of a layer's bias what these errors in its input channels add to each output.
void take_out_of_bias(Graph& graph, Node& node, const std::vector<double>& input_errors);

}  // namespace dunnock
