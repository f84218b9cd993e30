// AVX2 with FMA, with and without the dot product of AVX-VNNI.
#pragma once

#include "cpu/simd/fallbacks.h"

namespace dunnock::cpu::DUNNOCK_ISA {

constexpr int kTilePixels = 4;

constexpr int kDepthwiseRows = 2;
constexpr int kByteOffset = 0;

#ifdef __AVXVNNI__

constexpr int kPanelBlocks = 3;
constexpr int kLeastWinogradDepth = 32;
using ByteInputs = Ints;
using ByteWeights = Ints;

HWY_INLINE void dot(Ints& sum, Ints inputs, Ints weights) {
  // g++ surrounds the intrinsic with register moves.
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(inputs.raw), "x"(weights.raw));
}

#else

constexpr int kPanelBlocks = 2;
constexpr int kLeastWinogradDepth = 8;
using ByteInputs = WidenedInputs;
using ByteWeights = WidenedWeights;

HWY_INLINE void dot(Ints& sum, const ByteInputs& inputs, const ByteWeights& weights) {
  const Ints even{_mm256_madd_epi16(inputs.even.raw, weights.even.raw)};
  const Ints odd{_mm256_madd_epi16(inputs.odd.raw, weights.odd.raw)};
  sum = hn::Add(sum, hn::Add(even, odd));
  // Left alone, the compiler regroups the additions and runs out of registers.
  asm("" : "+x"(sum.raw));
}

#endif

using RoundingScope = RoundTowardZero;

HWY_INLINE Floats fma_toward_zero(Floats a, Floats b, Floats c) { return hn::MulAdd(a, b, c); }

HWY_INLINE Ints truncate(Floats values) { return {_mm256_cvttps_epi32(values.raw)}; }

HWY_INLINE Bytes pack(Ints a, Ints b, Ints c, Ints d) {
  const __m256i mixed =
      _mm256_packus_epi16(_mm256_packs_epi32(a.raw, b.raw), _mm256_packs_epi32(c.raw, d.raw));
  return {_mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))};
}

HWY_INLINE Ints load_words(const std::byte* pixels, WordMask inside) {
  const Bytes halves{_mm256_permutevar8x32_epi32(load(kInts, pixels).raw,
                                                 _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7))};
  return hn::And(inside, transpose_bytes(halves));
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
