// Recurrent nodes as the layers that they are parts of.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"
#include "graph/ops/recurrent_form.h"

namespace dunnock {

/// The Recurrent nodes, in order, that differ from this one at most in what they yield.
std::vector<int> layer_nodes(const Graph& graph, const Uses& uses, const Node& node);

/// The node's integer form if its steps had this encoding.
std::optional<RecurrentForm> integer_form(const Graph& graph, const Node& node,
                                          const Encoding& steps);

/// Refuses a Recurrent node that back ends could not run.
void check_recurrent(const Graph& graph, const Node& node);

}  // namespace dunnock
