#pragma once

#include "graph/graph.h"

namespace dunnock {

/// Refuses a graph that breaks one of these rules, naming every node that does:
///  - A value is written once, before it is read, and has the shape that its operator infers.
///  - Encodings are valid, and only constants have more than one scale.
///  - Only Identity goes between quantized and unquantized activations. Any node may read a
///    quantized or float16 constant.
///  - Conv and Dense have constant weights and bias, in the form that ops/linear.h gives.
void check(const Graph& graph);

}  // namespace dunnock
