// From nodes to steps. Each function takes the index of a node whose activations are all float32 or
// all int8 (lower_identity, any), and returns false, having done nothing, if it has no kernel for
// it. A function may also take on a later node and fuse it.
#pragma once

#include "cpu/planner.h"

namespace dunnock::cpu {

bool lower_layer(Planner& planner, int index);
bool lower_pool(Planner& planner, int index);
bool lower_reduce(Planner& planner, int index);
bool lower_softmax(Planner& planner, int index);
bool lower_identity(Planner& planner, int index);
bool lower_unary(Planner& planner, int index);
bool lower_binary(Planner& planner, int index);
bool lower_movement(Planner& planner, int index);

/// Takes values of one of the node's inputs to its output's encoding and clamp. Adds no step, and
/// returns `stored`, if that changes nothing.
Stored requantized(Planner& planner, const Node& node, size_t input, const Stored& stored);

}  // namespace dunnock::cpu
