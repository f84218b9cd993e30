// 64-bit Arm with the dot product: Cortex-A55 and A75, Apple M1, Graviton 2 and later.
#pragma once

#include "cpu/simd/fallbacks.h"

namespace dunnock::cpu::neon {

constexpr int kTilePixels = 8;
constexpr int kPanelBlocks = 3;
constexpr int kDepthwiseRows = 4;
// An int16 product costs four of SDOT's, which is all that Winograd saves.
constexpr int kLeastWinogradDepth = INT32_MAX;
// SDOT takes two signed operands.
constexpr int kByteOffset = 128;

struct ByteInputs {
  ByteInputs() = default;
  explicit ByteInputs(Ints words)
      : codes(veorq_s8(vreinterpretq_s8_s32(words.raw), vdupq_n_s8(-128))) {}

  int8x16_t codes;
};

using ByteWeights = Ints;

HWY_INLINE void dot(Ints& sum, ByteInputs inputs, Ints weights) {
  sum.raw = vdotq_s32(sum.raw, inputs.codes, vreinterpretq_s8_s32(weights.raw));
}

using RoundingScope = RoundTowardZero;

HWY_INLINE Floats fma_toward_zero(Floats a, Floats b, Floats c) { return hn::MulAdd(a, b, c); }

HWY_INLINE Ints truncate(Floats values) { return hn::ConvertTo(kInts, values); }

HWY_INLINE Bytes pack(Ints a, Ints b, Ints c, Ints d) {
  const int16x8_t first = vqmovn_high_s32(vqmovn_s32(a.raw), b.raw);
  const int16x8_t second = vqmovn_high_s32(vqmovn_s32(c.raw), d.raw);
  return Bytes(vqmovun_high_s16(vqmovun_s16(first), second));
}

HWY_INLINE Ints load_words(const std::byte* pixels, WordMask inside) {
  return hn::And(inside, transpose_bytes(load(kBytes, pixels)));
}

}  // namespace dunnock::cpu::neon
