// Float reductions along the channels.
#pragma once

#include "cpu/simd/float_elementwise.h"

namespace dunnock::cpu::DUNNOCK_ISA {

inline void sum_channels(const std::byte* input, int64_t block_bytes, int64_t channels,
                         int64_t pixels, float factor, std::byte* output) {
  const int64_t last = (channels - 1) / kLanes;
  const auto in_last = hn::FirstN(kFloats, channels - last * kLanes);
  for (int64_t at = 0; at < pixels * kVectorBytes; at += kVectorBytes) {
    Floats sum = hn::IfThenElseZero(in_last, load(kFloats, input + last * block_bytes + at));
    for (int64_t block = 0; block < last; ++block)
      sum = hn::Add(sum, load(kFloats, input + block * block_bytes + at));
    store(hn::Mul(hn::SumOfLanes(kFloats, sum), constant(factor)), output + at);
  }
}

/// A row of at least one vector. Its last vector steps back over the one before.
HWY_INLINE void softmax_row(const float* input, float* output, int64_t count) {
  const int64_t last = count - kLanes;
  Floats largest = load(kFloats, input + last);
  for (int64_t at = 0; at < last; at += kLanes)
    largest = hn::Max(largest, load(kFloats, input + at));
  largest = hn::MaxOfLanes(kFloats, largest);

  const Floats last_powers = exponential(hn::Sub(load(kFloats, input + last), largest));
  const int64_t overlap = (kLanes - count % kLanes) % kLanes;
  Floats total = hn::IfThenZeroElse(hn::FirstN(kFloats, overlap), last_powers);
  for (int64_t at = 0; at < last; at += kLanes) {
    const Floats powers = exponential(hn::Sub(load(kFloats, input + at), largest));
    total = hn::Add(total, powers);
    store(powers, output + at);
  }
  const Floats share = hn::Div(constant(1), hn::SumOfLanes(kFloats, total));
  for (int64_t at = 0; at < last; at += kLanes)
    store(hn::Mul(load(kFloats, output + at), share), output + at);
  store(hn::Mul(last_powers, share), output + last);
}

inline void softmax_rows(const float* input, float* output, int64_t rows, int64_t count) {
  for (int64_t row = 0; row < rows; ++row, input += count, output += count) {
    if (count >= kLanes) {
      softmax_row(input, output, count);
      continue;
    }
    float padded[kLanes];
    for (int i = 0; i < kLanes; ++i) padded[i] = i < count ? input[i] : -__builtin_inff();
    softmax_row(padded, padded, kLanes);
    std::memcpy(output, padded, count * sizeof(float));
  }
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
