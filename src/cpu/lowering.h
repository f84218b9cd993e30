// From nodes to steps. Each function takes the index of a node whose activations are all float32 or
// all int8 (lower_identity, any), and returns false, having done nothing, if it has no kernel for
// it. A function may also take on a later node and fuse it.
#pragma once

#include "cpu/planner.h"

namespace dunnock::cpu {

/// All of the graph's nodes.
void lower_nodes(Planner& planner);

bool lower_layer(Planner& planner, int index);
bool lower_compact_layer(Planner& planner, int index);
bool lower_matmul(Planner& planner, int index);
bool lower_pool(Planner& planner, int index);
bool lower_reduce(Planner& planner, int index);
bool lower_row_reduction(Planner& planner, int index);
bool lower_normalization(Planner& planner, int index);
bool lower_softmax(Planner& planner, int index);
/// Its state is float32 whatever its steps are.
bool lower_recurrent(Planner& planner, int index);
bool lower_identity(Planner& planner, int index);
bool lower_unary(Planner& planner, int index);
bool lower_binary(Planner& planner, int index);
bool lower_movement(Planner& planner, int index);
/// For nodes of any types that the others leave.
bool lower_plainly(Planner& planner, int index);

/// Whether the node's activations are all float32, or all int8.
bool has_kernel_types(const Graph& graph, const Node& node);

constexpr int64_t kMostBytesInOneSum = INT32_MAX / 255;

/// What turns the sum of `count` of a node's inputs into their mean or sum.
Epilogue sum_epilogue(Planner& planner, const Node& node, Reduction reduction, int64_t count);

/// Maps a whole number of blocked pixels exactly, and any other length up to the next vector.
using ElementMap = std::function<void(const std::byte* from, std::byte* to, int64_t bytes)>;

/// A Unary's function or, for any other node, what takes its input number `input` to the output's
/// encoding and clamp. Empty if that changes nothing.
ElementMap element_map(Planner& planner, const Node& node, size_t input = 0);

/// Adds a step that maps all of a tensor's memory, whatever its arrangement, unless `map` is empty.
Stored add_map(Planner& planner, const ElementMap& map, const Stored& input);

/// Takes values of one of the node's inputs to its output's encoding and clamp. Adds no step, and
/// returns `stored`, if that changes nothing.
Stored requantized(Planner& planner, const Node& node, size_t input, const Stored& stored);

}  // namespace dunnock::cpu
