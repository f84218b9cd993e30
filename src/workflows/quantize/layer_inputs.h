#pragma once

#include <map>
#include <vector>

#include "cpu/engine.h"
#include "dunnock/data.h"
#include "passes/quantizer/four_bits.h"

namespace dunnock {

/// By node, the spans of these Conv and Dense nodes, with the means and covariances of what their
/// weights multiply on the samples. A Conv must have one group.
std::map<int, std::vector<BlockSpan>> measure_layer_inputs(const Graph& graph,
                                                           const std::vector<int>& nodes,
                                                           const Samples& samples,
                                                           const cpu::EngineOptions& options,
                                                           const Progress& progress);

}  // namespace dunnock
