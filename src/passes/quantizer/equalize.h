#pragma once

#include "graph/graph.h"
#include "passes/quantizer/calibration.h"

namespace dunnock {

/// Widens the narrow channels of float activations, so that one scale for a tensor serves all of
/// them, and narrows the weights that read them to match. The graph's results stay the same, but
/// for values far past any in `calibration` that meet a clamp. Layers keep their order, and
/// values their ids. The calibration's channels follow the scaling, but its histograms do not.
void equalize(Graph& graph, Calibration& calibration);

}  // namespace dunnock
