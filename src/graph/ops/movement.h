// Operators that move values and compute none. Like all others, they requantize where the
// encodings of an input and the output differ.
#pragma once

#include "graph/ops/operand.h"

namespace dunnock {

struct Reshape {
  /// One size may be -1 and takes what is left. That is how a free batch passes through.
  Shape shape;

  std::string_view name() const { return "Reshape"; }
  std::string describe() const { return to_string(shape); }
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Reshape&) const = default;
};

struct Transpose {
  /// Axis i of the output is axis permutation[i] of the input.
  std::vector<int> permutation;

  StridedView view(const Shape& input) const { return transposed_view(input, permutation); }

  std::string_view name() const { return "Transpose"; }
  std::string describe() const;
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Transpose&) const = default;
};

/// `count` indices along one axis, from `start`, `step` apart. The step may be negative.
struct Slice {
  int axis;
  int64_t start;
  int64_t count;
  int64_t step = 1;

  StridedView view(const Shape& input) const;

  std::string_view name() const { return "Slice"; }
  std::string describe() const;
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Slice&) const = default;
};

/// Fixed indices along one axis. Nearest resizing, shuffles and mirrored padding are made of this.
struct Gather {
  int axis;
  std::vector<int64_t> indices;

  std::string_view name() const { return "Gather"; }
  std::string describe() const;
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Gather&) const = default;
};

struct Concat {
  int axis;

  std::string_view name() const { return "Concat"; }
  std::string describe() const;
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Concat&) const = default;
};

struct Pad {
  /// Cells to add on each axis, none negative.
  std::vector<int64_t> before;
  std::vector<int64_t> after;
  float value = 0;

  /// Where the input lies in the output.
  StridedView interior(const Shape& input) const;

  std::string_view name() const { return "Pad"; }
  std::string describe() const;
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Pad&) const = default;
};

}  // namespace dunnock
