#pragma once

#include "firmware/softmax.h"
#include "graph/ops/operand.h"

namespace dunnock {

/// Along one axis. The int8 form is defined by firmware::softmax, not by real arithmetic.
struct Softmax {
  int axis;

  std::string_view name() const { return "Softmax"; }
  std::string describe() const;
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Softmax&) const = default;
};

firmware::SoftmaxTable softmax_table(const Encoding& input, const Encoding& output);

}  // namespace dunnock
