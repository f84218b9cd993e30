#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "cpu/engine.h"
#include "dunnock/data.h"

namespace dunnock {

/// A graph's float layers with both int8 and four-bit weights. Each layer is fitted once, to the
/// float graph's inputs, so any choice among them is quick.
class Int4Weights {
 public:
  /// `samples` may be null.
  Int4Weights(const Graph& graph, const Samples* samples, const cpu::EngineOptions& options,
              const Progress& progress);

  /// The nodes that get four bits unless they are kept.
  const std::vector<int>& candidates() const { return candidates_; }
  /// It has the nodes of the float graph, and is not normalized.
  Graph graph(const std::set<int>& kept_in_int8 = {}) const;
  /// For the user: how many layers four bits suit, and what data would add.
  const std::string& note() const { return note_; }

 private:
  Graph int8_;
  std::vector<int> candidates_;
  /// By node, its inputs with four bits, among the values of int8_.
  std::map<int, std::vector<ValueId>> inputs_;
  std::string note_;
};

}  // namespace dunnock
