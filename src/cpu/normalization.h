// Recognizes a float layer or RMS normalization of the last axis, which the graph spells out.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace dunnock::cpu {

struct SpelledNormalization {
  ValueId input;
  /// In order. Only the last one's output is read by others.
  std::vector<int> nodes;
  bool centres = false;
  float epsilon = 0;
  /// One for each channel.
  std::vector<float> scales;
  std::vector<float> shifts;
};

/// One that begins at the node `first`.
std::optional<SpelledNormalization> find_normalization(const Graph& graph, const Uses& uses,
                                                       int first);

}  // namespace dunnock::cpu
