// Multiplying a channel by a positive number where it is made, and dividing the weights that read
// it, changes no result if every node between commutes with that. This finds such channels.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "graph/graph.h"
#include "passes/quantizer/choices.h"

namespace dunnock {

/// A product of features and a gate, as in squeeze-excite, passes on the scale of either of them.
enum class Factor : uint8_t { kFeatures, kGate };

/// A tie is a set of channels that can only be scaled together. Ties are numbered from 0.
struct ChannelTies {
  /// The tie of the channels that cannot be scaled.
  static constexpr int kFixed = 0;

  /// By ValueId. Element i of the value is in tie `periods[id][i % periods[id].size()]`.
  std::vector<std::vector<int>> periods;
  int count = 1;

  int of(ValueId id, int64_t element) const { return periods[id][element % periods[id].size()]; }
  /// Any of the value's ties that can be scaled, or else kFixed.
  int free_tie(ValueId id) const { return std::ranges::max(periods[id]); }
  /// Whether the value has a tie for each index on its last axis, which ChannelStats describe.
  bool are_by_channel(const Graph& graph, ValueId id) const;
};

ChannelTies find_channel_ties(const Graph& graph, const std::vector<Choice>& choices,
                              Factor factor);

/// For an activation x * gate(x), the gate. It commutes with scaling once the gate is computed
/// apart, from the unscaled x.
std::optional<Unary> gate_of(const Node& node);

/// For a Binary of one activation and a constant for each of its channels, the constant's place.
std::optional<int> channel_constant_side(const Graph& graph, const Node& node);

}  // namespace dunnock
