// Any little-endian processor, with the 128-bit vectors that Highway has or emulates for it.
#pragma once

#include "cpu/simd/fallbacks.h"

namespace dunnock::cpu::portable {

static_assert(kLanes == 4,
              "build for the baseline processor; wider kernels are chosen at run time");

constexpr int kTilePixels = 4;
constexpr int kPanelBlocks = 2;
constexpr int kDepthwiseRows = 1;
constexpr int kByteOffset = 0;
constexpr int kLeastWinogradDepth = 8;

using ByteInputs = WidenedInputs;
using ByteWeights = WidenedWeights;

HWY_INLINE Ints add_pairs(Shorts products) {
  const Ints pairs = hn::BitCast(kInts, products);
  return hn::Add(hn::ShiftRight<16>(hn::ShiftLeft<16>(pairs)), hn::ShiftRight<16>(pairs));
}

HWY_INLINE void dot(Ints& sum, const ByteInputs& inputs, const ByteWeights& weights) {
  sum = hn::Add(sum, hn::Add(add_pairs(hn::Mul(inputs.even, weights.even)),
                             add_pairs(hn::Mul(inputs.odd, weights.odd))));
}

using RoundingScope = RoundTowardZero;

/// The product is exact in binary64, and two roundings in one direction equal one.
HWY_INLINE Floats fma_toward_zero(Floats a, Floats b, Floats c) {
  float lanes[3][kLanes];
  store(a, lanes[0]);
  store(b, lanes[1]);
  store(c, lanes[2]);
  for (int i = 0; i < kLanes; ++i)
    lanes[0][i] = static_cast<float>(double{lanes[0][i]} * lanes[1][i] + lanes[2][i]);
  return load(kFloats, lanes[0]);
}

HWY_INLINE Ints truncate(Floats values) { return hn::ConvertTo(kInts, values); }

HWY_INLINE Bytes pack(Ints a, Ints b, Ints c, Ints d) {
  uint8_t bytes[kVectorBytes];
  store(narrow(a), bytes);
  store(narrow(b), bytes + kLanes);
  store(narrow(c), bytes + 2 * kLanes);
  store(narrow(d), bytes + 3 * kLanes);
  return load(kBytes, bytes);
}

HWY_INLINE Ints load_words(const std::byte* pixels, WordMask inside) {
  return hn::And(inside, transpose_bytes(load(kBytes, pixels)));
}

}  // namespace dunnock::cpu::portable
