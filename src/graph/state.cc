#include "graph/state.h"

#include "core/error.h"

namespace dunnock {

Graph from_first_state(Graph graph) {
  for (size_t i = 0; i < graph.first_state.size(); ++i)
    graph[state_inputs(graph)[i]].constant = graph.first_state[i];
  graph.inputs.resize(given_inputs(graph).size());
  graph.outputs.resize(given_outputs(graph).size());
  graph.first_state.clear();
  return graph;
}

std::vector<Tensor> with_first_state(const Graph& graph, std::vector<Tensor> given) {
  for (const auto& tensor : graph.first_state) given.push_back(*tensor);
  return given;
}

void check_state(const Graph& graph) {
  const size_t count = graph.first_state.size();
  if (count == 0) return;
  if (graph.inputs.size() <= count || graph.outputs.size() <= count)
    refuse("the model needs an input and an output besides its state");
  ensure(!graph.has_free_batch, "a graph with state has a fixed batch");
  for (size_t i = 0; i < count; ++i) {
    const Value& before = graph[state_inputs(graph)[i]];
    const Value& after = graph[state_outputs(graph)[i]];
    const Tensor& first = *graph.first_state[i];
    if (before.shape != after.shape || before.encoding != after.encoding) {
      refuse("the state '{}' is {} {}, but its next value '{}' is {} {}", before.name,
             to_string(before.encoding), to_string(before.shape), after.name,
             to_string(after.encoding), to_string(after.shape));
    }
    if (first.shape() != before.shape || first.dtype() != before.encoding.dtype) {
      refuse("the state '{}' is {} {}, but starts as {} {}", before.name,
             name_of(before.encoding.dtype), to_string(before.shape), name_of(first.dtype()),
             to_string(first.shape()));
    }
  }
}

}  // namespace dunnock
