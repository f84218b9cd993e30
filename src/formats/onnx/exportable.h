#pragma once

#include "graph/graph.h"

namespace dunnock::onnx {

/// The same function in the forms that ONNX can state and ONNX Runtime has int8 kernels for.
Graph exportable(Graph graph);

/// The graph at another batch size if that is free, to see which sizes follow the batch.
Graph at_another_batch(const Graph& graph);

}  // namespace dunnock::onnx
