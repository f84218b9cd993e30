#pragma once

#include <span>
#include <string>
#include <vector>

#include "dunnock/verify.h"
#include "graph/compare.h"
#include "graph/graph.h"

namespace dunnock {

/// Whether a node computes nothing but a change of encoding.
bool only_moves(const Node& node);
/// Whether a node rounds in float, so that two right kernels may give different results.
bool computes_in_float(const Graph& graph, const Node& node);

/// One result of a back end, beside the reference's.
struct Comparison {
  Check check;
  /// The nodes that may be at fault, in order. The last gave the result. None for the whole model.
  std::span<const int> nodes;
  std::string_view backend;
  std::string_view input;
  const Tensor& expected;
  const Tensor& actual;
};

/// Sums comparisons into a report, and keeps the mismatch that best locates a fault.
class Findings {
 public:
  Findings(const Graph& loaded, const Graph& optimized);

  /// Returns the mismatch if it is now the first, so that the caller can say more about it.
  Mismatch* add(const Comparison& comparison, const Difference& difference);
  /// Notes that `nodes` are checked only through the result of the last.
  void add_fusion(std::span<const int> nodes);

  const VerifyReport& report() const { return report_; }

 private:
  bool precedes_first(std::span<const int> nodes) const;

  VerifyReport report_;
  /// The nodes that may have caused the first mismatch.
  std::vector<int> suspects_;
};

}  // namespace dunnock
