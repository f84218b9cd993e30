// Operators that work on each element by itself.
#pragma once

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

/// A row of the tables in elementwise.cc, from which importers, the exporter and passes learn of an
/// elementwise function.
struct FunctionFacts {
  enum Kind : uint8_t {
    kGentle,
    /// A small step of an input can be a great change in the result.
    kSteep,
    /// Steep, and finite inputs can give NaN or an infinity.
    kUnbounded,
    /// Its result is bool.
    kPredicate
  };

  /// ONNX's name, unless `opset` is 0.
  std::string_view name;
  /// Empty if TFLite has no such operator.
  std::string_view tflite_name;
  Kind kind = kGentle;
  /// The oldest opset that has an operator of this name and meaning, or 0 if none has.
  int opset = 7;
};

struct Unary {
  enum Function : uint8_t {
    kAbs,
    kAcos,
    kAcosh,
    kAsin,
    kAsinh,
    kAtan,
    kAtanh,
    kCeil,
    kCos,
    kCosh,
    kElu,
    kErf,
    kExp,
    kFloor,
    kGelu,
    kGeluTanh,
    kHardSigmoid,
    kHardSwish,
    kIsNaN,
    kLeakyRelu,
    kLog,
    kNeg,
    kNot,
    kReciprocal,
    kRound,
    kSigmoid,
    kSign,
    kSilu,
    kSin,
    kSinh,
    kSoftplus,
    kSqrt,
    kTan,
    kTanh
  };

  Function function;
  /// As in ONNX: Elu and LeakyRelu use alpha, and HardSigmoid both.
  float alpha = 0;
  float beta = 0;

  /// Every function, with alpha and beta as ONNX has them by default.
  static std::vector<Unary> all();
  const FunctionFacts& facts() const;
  Real apply(double x) const;

  std::string_view name() const { return facts().name; }
  std::string describe() const;
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Unary&) const = default;
};

/// Broadcasts as NumPy does. A quotient of integers is truncated. Mod has the sign of the divisor,
/// and Fmod that of the dividend.
struct Binary {
  enum Function : uint8_t {
    kAdd,
    kAnd,
    kDiv,
    kEqual,
    kFmod,
    kGreater,
    kGreaterOrEqual,
    kLess,
    kLessOrEqual,
    kMax,
    kMin,
    kMod,
    kMul,
    kOr,
    kPow,
    kPRelu,
    kSub,
    kXor
  };

  Function function;

  static std::vector<Binary> all();
  const FunctionFacts& facts() const;
  Real apply(double a, double b) const;

  std::string_view name() const { return facts().name; }
  std::string describe() const { return {}; }
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Binary&) const = default;
};

}  // namespace dunnock
