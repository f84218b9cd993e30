#pragma once

#include <set>
#include <vector>

#include "graph/graph.h"

namespace dunnock {

/// The weights of a node that float16 cannot hold.
struct Unfit {
  int node;
  /// How many are too large or, if none is, too small.
  int64_t count;
  int64_t total;
  /// The greatest magnitude among all of them.
  double largest;
};

/// Stores the float32 weights of Conv, Dense and MatMul nodes as float16. Sums, biases and
/// activations stay float32, and so do the weights that are returned: those of which one would
/// become infinite, and those so small that as a whole they would lose precision. So do those of
/// the nodes in `kept`.
std::vector<Unfit> store_weights_as_float16(Graph& graph, const std::set<int>& kept);

}  // namespace dunnock
