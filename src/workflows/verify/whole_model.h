#pragma once

#include <map>
#include <span>
#include <vector>

#include "graph/compare.h"
#include "graph/graph.h"
#include "workflows/verify/replay.h"

namespace dunnock {

/// The outputs that the graph as loaded must give for one sample.
///
/// Where a float part is quantized again, right kernels may differ by a step, and that can grow to
/// any size. There the reference goes on from the codes of the run that it judges.
class WholeModel {
 public:
  WholeModel(const Graph& loaded, const Graph& optimized, std::span<const Tensor> inputs);

  /// Brings the expected outputs up to date with this run's codes.
  void follow(const Replay& run);
  const Tensor& expected(size_t output) const;
  Difference judge(size_t output, const Tensor& actual) const;

 private:
  const Graph& loaded_;
  /// By ValueId of the loaded graph: whether a value is a float that rounding errors have reached.
  std::vector<bool> is_inexact_;
  /// The codes that are made of such floats, with their ids in the optimized graph.
  std::map<ValueId, ValueId> requantized_;
  std::vector<Tensor> values_;
};

}  // namespace dunnock
