#pragma once

#include <span>
#include <vector>

#include "graph/compare.h"
#include "graph/graph.h"

namespace dunnock {

/// Follows a back end's run with the reference. Each result is judged on the inputs that its kernel
/// really had, so a fault shows where it lies and nowhere after, and float errors do not add up.
class Replay {
 public:
  /// A result that the run wrote whole.
  struct Step {
    /// Those since the last results that were written whole, in order.
    std::vector<int> nodes;
    const Tensor& expected;
    const Tensor& actual;
    Difference difference;
  };

  /// `traced` is as Program::trace gives it. `reference` is the reference's own run on the same
  /// inputs, which saves evaluating a node whose inputs have not departed from it.
  Replay(const Graph& graph, const std::vector<Tensor>& reference, std::vector<Tensor> traced);
  Replay(const Replay&) = delete;

  const std::vector<Step>& steps() const { return steps_; }
  /// What the run wrote or, for a result that was fused away, what it should have been.
  const Tensor& value(ValueId id) const { return *values_[id]; }

 private:
  const Tensor& expected_of(const Node& node);
  std::vector<int> nodes_behind(int node) const;
  Difference judge(std::span<const int> nodes, const Tensor& expected, const Tensor& actual) const;
  bool is_traced(ValueId id) const { return traced_[id].size() > 0; }

  const Graph& graph_;
  const Uses uses_;
  const std::vector<Tensor>& reference_;
  const std::vector<Tensor> traced_;
  std::vector<Tensor> evaluated_;
  std::vector<const Tensor*> values_;
  std::vector<Step> steps_;
};

}  // namespace dunnock
