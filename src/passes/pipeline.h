// The order of the passes. Each takes a checked graph and leaves one with the same inputs and
// outputs, and none changes a byte that a quantized node computes.
#pragma once

#include <span>
#include <string_view>

#include "graph/graph.h"

namespace dunnock {

struct Pass {
  std::string_view name;
  void (*run)(Graph&);
};

/// The form that a Model holds and every back end takes. Windows are channels-last, quantize and
/// dequantize nodes are folded into their operators, and uint8 is left only at inputs and outputs.
Graph normalize(Graph graph);
std::span<const Pass> normalizing_passes();

/// For back ends: a normalized graph without what cannot affect its outputs, such as dead channels.
/// Training could revive those, so the result is not for saving. Nodes that remain keep their
/// names.
Graph optimize(Graph graph);
std::span<const Pass> optimizing_passes();

/// For saving: a normalized graph with channels-first windows.
Graph to_channels_first(Graph graph);
std::span<const Pass> saving_passes();

}  // namespace dunnock
