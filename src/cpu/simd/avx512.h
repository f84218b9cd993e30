// AVX-512 with VNNI, with and without the byte permute of VBMI.
#pragma once

#include "cpu/simd/fallbacks.h"

namespace dunnock::cpu::DUNNOCK_ISA {

constexpr int kTilePixels = 8;
constexpr int kPanelBlocks = 3;
constexpr int kDepthwiseRows = 4;
constexpr int kByteOffset = 0;
constexpr int kLeastWinogradDepth = 32;

using ByteInputs = Ints;
using ByteWeights = Ints;

HWY_INLINE void dot(Ints& sum, Ints inputs, Ints weights) {
#if HWY_COMPILER_CLANG
  sum.raw = _mm512_dpbusd_epi32(sum.raw, inputs.raw, weights.raw);
#else
  // g++ surrounds the intrinsic with register moves.
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(inputs.raw), "v"(weights.raw));
#endif
}

HWY_INLINE void dot_pairs(Ints& sum, Ints a, Ints b) {
#if HWY_COMPILER_CLANG
  sum.raw = _mm512_dpwssd_epi32(sum.raw, a.raw, b.raw);
#else
  asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "vm"(b.raw));
#endif
}

using RoundingScope = KeepRounding;

HWY_INLINE Floats fma_toward_zero(Floats a, Floats b, Floats c) {
  return {_mm512_fmadd_round_ps(a.raw, b.raw, c.raw, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC)};
}

HWY_INLINE Ints truncate(Floats values) { return {_mm512_cvttps_epi32(values.raw)}; }

/// Four words in each 16 bytes, seen as a 4x4 matrix.
HWY_INLINE __m512i transpose_words(__m512i words) {
  return _mm512_permutexvar_epi32(
      _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), words);
}

HWY_INLINE Bytes pack(Ints a, Ints b, Ints c, Ints d) {
  return {transpose_words(
      _mm512_packus_epi16(_mm512_packs_epi32(a.raw, b.raw), _mm512_packs_epi32(c.raw, d.raw)))};
}

/// From the 2^kBits words at `table`, by the low bits of the indices.
template <int kBits = 8>
HWY_INLINE Ints look_up_words(const uint32_t* table, Ints indices) {
  if constexpr (kBits == 5) {
    return {_mm512_permutex2var_epi32(_mm512_loadu_si512(table), indices.raw,
                                      _mm512_loadu_si512(table + 16))};
  } else {
    constexpr int kHalf = 1 << (kBits - 1);
    return hn::IfThenElse(hn::TestBit(indices, hn::Set(kInts, kHalf)),
                          look_up_words<kBits - 1>(table + kHalf, indices),
                          look_up_words<kBits - 1>(table, indices));
  }
}

using WordMask = __mmask64;

HWY_INLINE WordMask word_mask(uint32_t pixels_inside) {
  return pixels_inside * 0x1111111111111111U;
}

#ifdef __AVX512VBMI__

HWY_INLINE Ints load_words(const std::byte* pixels, WordMask inside) {
  constexpr int kWord = 0x30201000;
  constexpr int kNext = 0x01010101;
  const __m512i order = _mm512_setr_epi32(
      kWord, kWord + kNext, kWord + 2 * kNext, kWord + 3 * kNext, kWord + 4 * kNext,
      kWord + 5 * kNext, kWord + 6 * kNext, kWord + 7 * kNext, kWord + 8 * kNext, kWord + 9 * kNext,
      kWord + 10 * kNext, kWord + 11 * kNext, kWord + 12 * kNext, kWord + 13 * kNext,
      kWord + 14 * kNext, kWord + 15 * kNext);
  return {_mm512_maskz_permutexvar_epi8(inside, order, _mm512_loadu_si512(pixels))};
}

HWY_INLINE Bytes look_up_bytes(const uint8_t* table, const uint8_t* input) {
  const auto quarter = [&](int i) { return _mm512_loadu_si512(table + 64 * i); };
  const __m512i index = _mm512_loadu_si512(input);
  return {_mm512_mask_blend_epi8(_mm512_movepi8_mask(index),
                                 _mm512_permutex2var_epi8(quarter(0), index, quarter(1)),
                                 _mm512_permutex2var_epi8(quarter(2), index, quarter(3)))};
}

#else

HWY_INLINE Ints load_words(const std::byte* pixels, WordMask inside) {
  return {_mm512_maskz_mov_epi8(
      inside, transpose_bytes({transpose_words(_mm512_loadu_si512(pixels))}).raw)};
}

#endif

}  // namespace dunnock::cpu::DUNNOCK_ISA
