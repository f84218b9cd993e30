// What a model leaves in floating point. Only these kernels need the C library.
#pragma once

#include <math.h>

#include "finish.h"

namespace dunnock {
namespace firmware {

template <class L>
struct FloatClamped {
  static DUNNOCK_INLINE float apply(int32_t, float value) {
    return clamped(value, L::limits()[0], L::limits()[1]);
  }
};

template <class L>
struct FloatBiased {
  static DUNNOCK_INLINE float apply(int32_t channel, float sum) {
    return FloatClamped<L>::apply(0, sum + L::biases()[channel]);
  }
};

template <class L>
struct FloatDivided {
  static DUNNOCK_INLINE float apply(int32_t index, float sum) {
    return FloatClamped<L>::apply(0, sum / static_cast<float>(L::kLeastCount + index));
  }
};

template <class L>
struct Quantized {
  static DUNNOCK_INLINE typename L::Output::Element apply(int32_t, float value) {
    const float steps = nearbyintf(value / *L::scale());
    // Written so that NaN becomes the lowest code.
    const int32_t whole = steps > -256 ? static_cast<int32_t>(steps < 256 ? steps : 256) : -256;
    return static_cast<typename L::Output::Element>(
        clamped<int32_t>(whole + L::kZeroPoint, L::kLowest, L::kHighest));
  }
};

template <class L>
struct Dequantized {
  static DUNNOCK_INLINE float apply(int32_t, int32_t code) {
    return FloatClamped<L>::apply(0, static_cast<float>(code - L::kZeroPoint) * *L::scale());
  }
};

/// Named as the compiler names them. Alpha and beta are ONNX's.
namespace floats {

inline float Abs(float x, float, float) { return fabsf(x); }
inline float Acos(float x, float, float) { return acosf(x); }
inline float Acosh(float x, float, float) { return acoshf(x); }
inline float Asin(float x, float, float) { return asinf(x); }
inline float Asinh(float x, float, float) { return asinhf(x); }
inline float Atan(float x, float, float) { return atanf(x); }
inline float Atanh(float x, float, float) { return atanhf(x); }
inline float Ceil(float x, float, float) { return ceilf(x); }
inline float Cos(float x, float, float) { return cosf(x); }
inline float Cosh(float x, float, float) { return coshf(x); }
inline float Elu(float x, float alpha, float) { return x < 0 ? alpha * expm1f(x) : x; }
inline float Erf(float x, float, float) { return erff(x); }
inline float Exp(float x, float, float) { return expf(x); }
inline float Floor(float x, float, float) { return floorf(x); }
inline float Gelu(float x, float, float) { return x * erfcf(x * -0.70710678F) / 2; }
inline float GeluTanh(float x, float, float) {
  return x * (1 + tanhf(0.79788456F * (x + 0.044715F * x * x * x))) / 2;
}
inline float HardSigmoid(float x, float alpha, float beta) {
  return clamped<float>(alpha * x + beta, 0, 1);
}
inline float HardSwish(float x, float, float) { return x * clamped<float>(x + 3, 0, 6) / 6; }
inline float LeakyRelu(float x, float alpha, float) { return x < 0 ? alpha * x : x; }
inline float Log(float x, float, float) { return logf(x); }
inline float Neg(float x, float, float) { return -x; }
inline float Reciprocal(float x, float, float) { return 1 / x; }
inline float Round(float x, float, float) { return nearbyintf(x); }
inline float Sigmoid(float x, float, float) { return 1 / (1 + expf(-x)); }
inline float Sign(float x, float, float) { return static_cast<float>((x > 0) - (x < 0)); }
inline float Silu(float x, float, float) { return x / (1 + expf(-x)); }
inline float Sin(float x, float, float) { return sinf(x); }
inline float Sinh(float x, float, float) { return sinhf(x); }
inline float Softplus(float x, float, float) { return (x < 0 ? 0 : x) + log1pf(expf(-fabsf(x))); }
inline float Sqrt(float x, float, float) { return sqrtf(x); }
inline float Tan(float x, float, float) { return tanf(x); }
inline float Tanh(float x, float, float) { return tanhf(x); }

inline float Add(float a, float b) { return a + b; }
inline float Div(float a, float b) { return a / b; }
inline float Fmod(float a, float b) { return fmodf(a, b); }
inline float Max(float a, float b) { return a < b ? b : a; }
inline float Min(float a, float b) { return b < a ? b : a; }
inline float Mod(float a, float b) {
  const float rest = fmodf(a, b);
  return rest * b >= 0 ? rest : rest + b;
}
inline float Mul(float a, float b) { return a * b; }
inline float Pow(float a, float b) { return powf(a, b); }
inline float PRelu(float a, float b) { return a < 0 ? a * b : a; }
inline float Sub(float a, float b) { return a - b; }

}  // namespace floats

template <class L, float (*kFunction)(float, float, float)>
struct FloatUnary {
  static DUNNOCK_INLINE float apply(int32_t, float x) {
    return FloatClamped<L>::apply(0, kFunction(x, L::parameters()[0], L::parameters()[1]));
  }
};

template <class L, float (*kFunction)(float, float)>
struct FloatBinary {
  static DUNNOCK_INLINE float of(float a, float b) {
    return FloatClamped<L>::apply(0, kFunction(a, b));
  }
};

template <class L>
struct FloatSoftmaxRow {
  static DUNNOCK_INLINE void walk(float* output, const float* input, const float*) {
    constexpr int32_t kEnd = L::kCount * L::kStride;
    float largest = input[0];
    for (int32_t i = 0; i < kEnd; i += L::kStride) largest = floats::Max(largest, input[i]);
    float total = 0;
    for (int32_t i = 0; i < kEnd; i += L::kStride) total += output[i] = expf(input[i] - largest);
    for (int32_t i = 0; i < kEnd; i += L::kStride) {
      output[i] = FloatClamped<L>::apply(0, output[i] / total);
    }
  }
};

}  // namespace firmware
}  // namespace dunnock
