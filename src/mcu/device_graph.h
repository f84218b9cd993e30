#pragma once

#include "graph/graph.h"

namespace dunnock::mcu {

/// What a device computes of a normalized model. ValueIds stay as they are.
///  - An input that is only quantized, and an output that is only dequantized, become the codes.
///    Float16 edges become float32 in the same way.
///  - To be read by rows, an input that is only turned channels last or reshaped becomes the
///  result.
///  - Otherwise that turn is made in two steps, the first of which can be made in place.
///  - An output that no node computes gets a node that copies it.
/// Refuses tensors of types that firmware has no kernels for.
Graph device_graph(Graph model, bool input_by_rows);

/// Whether a node's output is its input's bytes.
bool is_view(const Graph& graph, const Node& node);

/// Whether a node takes an input of the graph, which nothing else reads, from [1, channel, y, x] to
/// [1, y, channel, x].
bool interleaves_planes(const Graph& graph, const Uses& uses, const Node& node);

}  // namespace dunnock::mcu
