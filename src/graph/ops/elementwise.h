// Operators that work on each element by itself.
#pragma once

#include <optional>

#include "graph/ops/operand.h"

namespace dunnock {

/// The same real values, in the output's encoding and within the node's clamp. So this is also
/// quantize, dequantize, requantize, cast, ReLU and clip.
struct Identity {
  std::string_view name() const { return "Identity"; }
  std::string describe() const { return {}; }
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Identity&) const = default;
};

struct Unary {
  enum Function : uint8_t {
    kAbs,
    kCeil,
    kCos,
    kElu,
    kErf,
    kExp,
    kFloor,
    kGelu,
    kGeluTanh,
    kHardSigmoid,
    kHardSwish,
    kLeakyRelu,
    kLog,
    kNeg,
    kReciprocal,
    kSigmoid,
    kSilu,
    kSin,
    kSoftplus,
    kSqrt,
    kTanh
  };

  Function function;
  /// As in ONNX: Elu and LeakyRelu use alpha, and HardSigmoid both.
  float alpha = 0;
  float beta = 0;

  /// By ONNX's name, where it has one.
  static std::optional<Function> named(std::string_view name);
  Real apply(double x) const;

  std::string_view name() const;
  std::string describe() const;
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Unary&) const = default;
};

/// Broadcasts as NumPy does.
struct Binary {
  enum Function : uint8_t { kAdd, kDiv, kMax, kMin, kMul, kPow, kPRelu, kSub };

  Function function;

  /// By ONNX's name.
  static std::optional<Function> named(std::string_view name);
  Real apply(double a, double b) const;

  std::string_view name() const;
  std::string describe() const { return {}; }
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Binary&) const = default;
};

}  // namespace dunnock
