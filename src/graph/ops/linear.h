// Sums of products.
//
// Conv and Dense take (input, weights, bias), and the last two are constants. In a quantized node
// the weights have one scale, or one for each output channel, and the bias is a plain int32 tensor
// in units of exactly input scale * weight scale.
#pragma once

#include "graph/ops/operand.h"
#include "graph/ops/window.h"

namespace dunnock {

/// Weights are [output channels, height, width, input channels / groups] in either layout.
struct Conv {
  Window window;
  int64_t groups = 1;

  std::string_view name() const { return "Conv"; }
  std::string describe() const;
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Conv&) const = default;
};

/// [..., inputs] to [..., outputs], with weights [outputs, inputs].
struct Dense {
  std::string_view name() const { return "Dense"; }
  std::string describe() const { return {}; }
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Dense&) const = default;
};

/// [..., m, k] times [..., k, n], broadcast over the leading axes. For products with no constant
/// matrix, such as attention's.
struct MatMul {
  std::string_view name() const { return "MatMul"; }
  std::string describe() const { return {}; }
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const MatMul&) const = default;
};

}  // namespace dunnock
