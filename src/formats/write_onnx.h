#pragma once

#include <string>

#include "graph/graph.h"

namespace dunnock {

/// The bytes of a self-contained ONNX file, in which quantized nodes are float operators between
/// DequantizeLinear and QuantizeLinear. The graph passes `check` and its windows are
/// channels-first.
std::string write_onnx(const Graph& graph);

}  // namespace dunnock
