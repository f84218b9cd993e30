// The reference interpreter. It defines what every back end must compute, and is not fast.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace dunnock {

/// One node, given a tensor for each of its inputs.
Tensor evaluate(const Graph& graph, const Node& node, std::span<const Tensor* const> inputs);

/// One node. Inputs that are not constants are taken from `values`, by ValueId.
Tensor evaluate(const Graph& graph, const Node& node, const std::vector<Tensor>& values);

/// If all of a node's inputs are constants, makes its output one and returns true. The caller then
/// drops the node.
bool fold_if_constant(Graph& graph, const Node& node);

/// Every input and node output of one run, by ValueId.
std::vector<Tensor> trace_reference(const Graph& graph, std::span<const Tensor> inputs);

/// The graph's outputs.
std::vector<Tensor> run_reference(const Graph& graph, std::span<const Tensor> inputs);

}  // namespace dunnock
