// Operators that make one value of many.
#pragma once

#include "graph/ops/operand.h"
#include "graph/ops/window.h"

namespace dunnock {

enum class Reduction : uint8_t { kMean, kSum, kMax, kMin };

/// The mean or the largest value under a window. Cells in the padding do not count; a pool that
/// counts them as zeros is a Pad and then a Pool.
struct Pool {
  Reduction reduction = Reduction::kMax;
  Window window;

  std::string_view name() const { return reduction == Reduction::kMax ? "MaxPool" : "AveragePool"; }
  std::string describe() const { return window.describe(); }
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Pool&) const = default;
};

/// The reduced axes stay, with size 1. A global pool is a Reduce over the two image axes.
struct Reduce {
  Reduction reduction = Reduction::kMean;
  /// Ascending.
  std::vector<int> axes;

  std::string_view name() const;
  std::string describe() const;
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Reduce&) const = default;
};

}  // namespace dunnock
