// Primitives for the instruction sets that have nothing better.
#pragma once

#include "cpu/simd/vectors.h"

namespace dunnock::cpu::DUNNOCK_ISA {

/// The even and the odd bytes of each word, widened, so that no product or sum can saturate.
struct WidenedInputs {
  WidenedInputs() = default;
  explicit WidenedInputs(Ints words)
      : even(hn::And(hn::BitCast(kShorts, words), hn::Set(kShorts, 255))),
        odd(hn::BitCast(kShorts, hn::ShiftRight<8>(hn::BitCast(kUnsignedShorts, words)))) {}

  Shorts even;
  Shorts odd;
};

struct WidenedWeights {
  WidenedWeights() = default;
  explicit WidenedWeights(Ints words)
      : even(hn::ShiftRight<8>(hn::ShiftLeft<8>(hn::BitCast(kShorts, words)))),
        odd(hn::ShiftRight<8>(hn::BitCast(kShorts, words))) {}

  Shorts even;
  Shorts odd;
};

#ifndef __AVX512F__

HWY_INLINE void dot_pairs(Ints& sum, Ints a, Ints b) {
#ifdef __AVXVNNI__
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#else
  Ints odd = hn::Zero(kInts);
  const Ints even = hn::ReorderWidenMulAccumulate(kInts, hn::BitCast(kShorts, a),
                                                  hn::BitCast(kShorts, b), hn::Zero(kInts), odd);
  sum = hn::Add(sum, hn::RearrangeToOddPlusEven(even, odd));
#endif
}

HWY_INLINE Ints look_up_words(const uint32_t* table, Ints indices) {
  uint32_t words[kLanes];
  store(indices, words);
  for (uint32_t& word : words) word = table[word];
  return load(kInts, words);
}

using WordMask = Ints;

HWY_INLINE WordMask word_mask(uint32_t pixels_inside) {
  const uint32_t bit_in_each_byte = (pixels_inside * 0x00204081) & 0x01010101;
  return hn::Set(kInts, static_cast<int32_t>(bit_in_each_byte * 255));
}

#endif

/// Turns each 16 bytes from four pixels of four channels into four channels of four pixels.
HWY_INLINE Ints transpose_bytes(Bytes bytes) {
  alignas(16) static constexpr uint8_t kOrder[16] = {0, 4, 8,  12, 1, 5, 9,  13,
                                                     2, 6, 10, 14, 3, 7, 11, 15};
  return hn::BitCast(kInts, hn::TableLookupBytes(bytes, hn::LoadDup128(kBytes, kOrder)));
}

#ifndef __AVX512VBMI__

HWY_INLINE Bytes look_up_bytes(const uint8_t* table, const uint8_t* input) {
  uint8_t bytes[kVectorBytes];
  for (int i = 0; i < kVectorBytes; ++i) bytes[i] = table[input[i]];
  return load(kBytes, bytes);
}

#endif

}  // namespace dunnock::cpu::DUNNOCK_ISA
