#pragma once

#include <vector>

#include "cpu/engine.h"
#include "dunnock/data.h"
#include "passes/quantizer/channel_stats.h"

namespace dunnock {

/// Rounding does not average out where a channel hardly varies. This runs a normalized int8 graph
/// on the samples a node at a time, and takes out of each layer's bias the steady error that
/// reaches it. `wanted` has, for each Conv and Dense in order, what its input held in float on
/// those samples, or nothing if the layer is to stay as it is.
void correct_drift(Graph& graph, const std::vector<ChannelStats>& wanted, const Samples& samples,
                   const cpu::EngineOptions& options);

}  // namespace dunnock
