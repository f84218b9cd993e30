#pragma once

#include <vector>

#include "passes/quantizer/calibration.h"
#include "passes/quantizer/channel_ties.h"

namespace dunnock {

/// A split activation undoes its scales with one of this many fractions, which int8 holds exactly.
constexpr int kGateFractions = 255;

/// By tie, the factors of 1 or more that leave the least rounding error in the layers that read it.
std::vector<float> choose_channel_scales(const Graph& graph, const Calibration& calibration,
                                         const ChannelTies& ties,
                                         const std::vector<Choice>& choices);

/// How far a channel may reach on other samples than those that were seen.
Range likely_range(const ChannelStats& stats, size_t channel);

}  // namespace dunnock
