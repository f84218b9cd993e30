#pragma once

#include <utility>
#include <vector>

#include "passes/quantizer/calibration.h"
#include "passes/quantizer/channel_ties.h"

namespace dunnock {

/// An estimate of what int8 would do if each tie had these scales. For each layer that reads
/// channels that can be scaled, it gives that input, and the error which rounding it and the
/// weights leaves in the layer's results, as a share of their variance.
std::vector<std::pair<ValueId, double>> layer_errors(const Graph& graph,
                                                     const Calibration& calibration,
                                                     const ChannelTies& ties,
                                                     const std::vector<Choice>& choices,
                                                     const std::vector<float>& scales);

}  // namespace dunnock
