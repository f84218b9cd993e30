// Operators whose choices depend on values that are known only when the model runs.
//
// An index is a plain integer, and a negative one counts from the end. One that is out of range is
// refused when the model runs.
#pragma once

#include "graph/ops/operand.h"

namespace dunnock {

/// NumPy's where(condition, if_true, if_false).
struct Select {
  std::string_view name() const { return "Where"; }
  std::string describe() const { return {}; }
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Select&) const = default;
};

/// Takes (table, indices), and replaces one axis of the table by the shape of the indices.
struct Lookup {
  int table_axis;

  std::string_view name() const { return "Lookup"; }
  std::string describe() const;
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Lookup&) const = default;
};

/// Takes (table, indices, updates), and gives the table with row indices[i] changed by row i of the
/// updates. A row is an index on axis 0.
struct Scatter {
  enum Merge : uint8_t { kReplace, kAdd, kMul, kMax, kMin };

  Merge merge = kReplace;

  /// ONNX's word for it.
  std::string_view merge_name() const;
  double merged(double held, double update) const;

  std::string_view name() const { return "Scatter"; }
  std::string describe() const { return std::string(merge_name()); }
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Scatter&) const = default;
};

/// Where the `count` largest or smallest values along an axis lie, the most extreme first. Of equal
/// values the earlier comes first. The input may be quantized; the output is a plain integer.
struct TopIndices {
  int axis;
  int64_t count = 1;
  bool takes_largest = true;

  /// Fills `order`, which is as long as the axis, so that it starts with the wanted indices.
  void rank(std::span<const double> values, std::span<int64_t> order) const;

  std::string_view name() const {
    return count != 1 ? "TopK" : takes_largest ? "ArgMax" : "ArgMin";
  }
  std::string describe() const;
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const TopIndices&) const = default;
};

/// Counts a negative index from the end, and refuses one that an axis of this size lacks.
int64_t resolve_index(int64_t index, int64_t size);

}  // namespace dunnock
