// Elementwise operators on floats.
#pragma once

#include <hwy/contrib/math/math-inl.h>

#include "cpu/simd/elements.h"

namespace dunnock::cpu::DUNNOCK_ISA {

HWY_INLINE Floats constant(float value) { return hn::Set(kFloats, value); }

HWY_INLINE Floats exponential(Floats x) {
  // Highway's is defined up to 104, and has overflowed to infinity by 89.
  return hn::Exp(kFloats, clamp(x, constant(-110), constant(89)));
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
      return map([](Floats x) { return hn::Tanh(kFloats, x); });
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
