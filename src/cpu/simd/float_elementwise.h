// Elementwise operators on floats.
#pragma once

#include <hwy/contrib/math/math-inl.h>

#include "cpu/simd/elements.h"

namespace dunnock::cpu::DUNNOCK_ISA {

HWY_INLINE Floats constant(float value) { return hn::Set(kFloats, value); }

template <typename... Rest>
HWY_INLINE Floats polynomial(Floats x, float constant_term, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return constant(constant_term);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, constant(constant_term));
  }
}

/// Within 3e-7 of its value, but 0 below 2^-126 and infinite above 2^127. Highway's takes three
/// times as long to get those ends right.
HWY_INLINE Floats exponential(Floats x) {
  const Floats bounded = clamp(x, constant(-88), constant(89));
  // The sum is rounded to an integer, which lands in the low bits with the exponent's bias.
  const Floats rounder = constant(0x1.8p23F + 127);
  const Floats biased = hn::MulAdd(bounded, constant(1.44269504F), rounder);
  const Floats doublings = hn::Sub(biased, rounder);
  const Floats rest = hn::MulAdd(doublings, constant(2.12194440e-4F),
                                 hn::MulAdd(doublings, constant(-0.693359375F), bounded));
  return hn::Mul(polynomial(rest, 1, 1, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720),
                 hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, biased))));
}

/// 1 - erf(|x|), within 2e-7: formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE Floats erf_tail(Floats x) {
  const Floats t = hn::Div(constant(1), hn::MulAdd(hn::Abs(x), constant(0.3275911F), constant(1)));
  const Floats series =
      polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
  return hn::Mul(hn::Mul(series, t), exponential(hn::Neg(hn::Mul(x, x))));
}

HWY_INLINE Floats gelu(Floats x) {
  const Floats tail = hn::Mul(erf_tail(hn::Mul(x, constant(0.70710678F))), constant(0.5F));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, constant(0)), tail, hn::Sub(constant(1), tail)));
}

HWY_INLINE Floats times_sigmoid(Floats factor, Floats x) {
  return hn::Div(factor, hn::Add(constant(1), exponential(hn::Neg(x))));
}

HWY_INLINE Floats hard_sigmoid(Floats x, float alpha, float beta) {
  return clamp(hn::MulAdd(x, constant(alpha), constant(beta)), constant(0), constant(1));
}

HWY_INLINE Floats leaky(Floats x, Floats slope) {
  return hn::IfThenElse(hn::Lt(x, constant(0)), hn::Mul(x, slope), x);
}

/// Highway's functions convert their argument to an integer, which is undefined for NaN.
template <typename Function>
HWY_INLINE Floats keeping_nan(Floats x, Function function) {
  const auto is_nan = hn::IsNaN(x);
  return hn::IfThenElse(is_nan, x, function(hn::IfThenZeroElse(is_nan, x)));
}

HWY_INLINE Floats exponential_less_one(Floats x) {
  return keeping_nan(x, [](Floats number) {
    return hn::Expm1(kFloats, clamp(number, constant(-30), constant(30)));
  });
}

HWY_INLINE Floats hyperbolic_tangent(Floats x) {
  return keeping_nan(x, [](Floats number) { return hn::Tanh(kFloats, number); });
}

inline void float_unary(FloatUnary function, const FloatOptions& shared_options, const float* input,
                        float* output, int64_t count) {
  const FloatOptions options = shared_options;
  const auto map = [&](auto apply) {
    for (int64_t at = 0; at < count; at += kLanes) {
      store(clamp(apply(load(kFloats, input + at)), constant(options.min), constant(options.max)),
            output + at);
    }
  };
  switch (function) {
    case FloatUnary::kIdentity:
      return map([](Floats x) { return x; });
    case FloatUnary::kAbs:
      return map([](Floats x) { return hn::Abs(x); });
    case FloatUnary::kElu:
      return map([&](Floats x) {
        return hn::IfThenElse(hn::Lt(x, constant(0)),
                              hn::Mul(exponential_less_one(x), constant(options.alpha)), x);
      });
    case FloatUnary::kErf:
      return map([](Floats x) {
        return hn::CopySignToAbs(hn::Abs(hn::Sub(constant(1), erf_tail(x))), x);
      });
    case FloatUnary::kGelu:
      return map([](Floats x) { return gelu(x); });
    case FloatUnary::kGeluTanh:
      return map([](Floats x) {
        return times_sigmoid(
            x, hn::Mul(x, polynomial(hn::Mul(x, x), 1.59576912F, 1.59576912F * 0.044715F)));
      });
    case FloatUnary::kNeg:
      return map([](Floats x) { return hn::Neg(x); });
    case FloatUnary::kReciprocal:
      return map([](Floats x) { return hn::Div(constant(1), x); });
    case FloatUnary::kSqrt:
      return map([](Floats x) { return hn::Sqrt(x); });
    case FloatUnary::kExp:
      return map([](Floats x) { return exponential(x); });
    case FloatUnary::kHardSigmoid:
      return map([&](Floats x) { return hard_sigmoid(x, options.alpha, options.beta); });
    case FloatUnary::kHardSwish:
      return map([](Floats x) { return hn::Mul(x, hard_sigmoid(x, 1.0F / 6, 0.5F)); });
    case FloatUnary::kLeakyRelu:
      return map([&](Floats x) { return leaky(x, constant(options.alpha)); });
    case FloatUnary::kSigmoid:
      return map([](Floats x) { return times_sigmoid(constant(1), x); });
    case FloatUnary::kSilu:
      return map([](Floats x) { return times_sigmoid(x, x); });
    case FloatUnary::kTanh:
      return map([](Floats x) { return hyperbolic_tangent(x); });
  }
}

inline void float_binary(FloatBinary function, const FloatOptions& options,
                         const PairCall& shared_call) {
  const PairCall call = shared_call;
  const Floats min = constant(options.min);
  const Floats max = constant(options.max);
  const auto map = [&](auto apply) {
    for (int64_t pixel = 0; pixel < call.pixels; ++pixel) {
      const Floats result = apply(load(kFloats, call.a + pixel * call.a_step),
                                  load(kFloats, call.b + pixel * call.b_step));
      store(clamp(result, min, max), call.output + pixel * kVectorBytes);
    }
  };
  switch (function) {
    case FloatBinary::kAdd:
      return map([](Floats a, Floats b) { return hn::Add(a, b); });
    case FloatBinary::kDiv:
      return map([](Floats a, Floats b) { return hn::Div(a, b); });
    case FloatBinary::kMax:
      return map([](Floats a, Floats b) { return hn::Max(a, b); });
    case FloatBinary::kMin:
      return map([](Floats a, Floats b) { return hn::Min(a, b); });
    case FloatBinary::kMul:
      return map([](Floats a, Floats b) { return hn::Mul(a, b); });
    case FloatBinary::kPRelu:
      return map([](Floats a, Floats b) { return leaky(a, b); });
    case FloatBinary::kSub:
      return map([](Floats a, Floats b) { return hn::Sub(a, b); });
  }
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
