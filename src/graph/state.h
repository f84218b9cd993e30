// The state of a graph, as Graph::first_state describes it.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace dunnock {

inline bool has_state(const Graph& graph) { return !graph.first_state.empty(); }

/// What the caller gives and gets.
inline std::span<const ValueId> given_inputs(const Graph& graph) {
  return std::span(graph.inputs).first(graph.inputs.size() - graph.first_state.size());
}
inline std::span<const ValueId> given_outputs(const Graph& graph) {
  return std::span(graph.outputs).first(graph.outputs.size() - graph.first_state.size());
}

inline std::span<const ValueId> state_inputs(const Graph& graph) {
  return std::span(graph.inputs).last(graph.first_state.size());
}
inline std::span<const ValueId> state_outputs(const Graph& graph) {
  return std::span(graph.outputs).last(graph.first_state.size());
}

/// A graph with no state, which computes what the first call of a stream does.
Graph from_first_state(Graph graph);

/// The given inputs, and then the first state.
std::vector<Tensor> with_first_state(const Graph& graph, std::vector<Tensor> given);

/// Refuses state that does not come out in the shape and the encoding in which it goes in.
void check_state(const Graph& graph);

}  // namespace dunnock
