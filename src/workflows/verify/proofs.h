// Checks that hold for every input of an operator, not only for the samples.
#pragma once

#include "workflows/verify/backend.h"
#include "workflows/verify/findings.h"

namespace dunnock {

/// If the node requantizes sums: both sides of every boundary of every channel. The staircase that
/// back ends fit their formulas to is itself held to the definition.
void check_sum_boundaries(const Graph& graph, int node, const Backends& backends,
                          Findings& findings);

/// If the node works on each element by itself: every 8-bit input or pair of them, or the floats on
/// both sides of every boundary, through the real kernels.
void check_every_input(const Graph& graph, int node, const Backends& backends, Findings& findings);

}  // namespace dunnock
