// The kernels of cpu/compact_kernels.h.
#pragma once

#include <type_traits>

#include DUNNOCK_ISA_HEADER
#include "cpu/compact_kernels.h"

namespace dunnock::cpu::DUNNOCK_ISA {

constexpr int kCompactBlocks = kTilePixels / 2;
constexpr int kGroupVectors = kDigitGroup / kLanes;

inline void split_digits(const CompactRow& row, DigitGroup* group) {
  const std::byte* from = row.data;
  for (int64_t first = 0; first < row.depth; ++group) {
    Floats values[kGroupVectors];
    Ints magnitudes = hn::Zero(kInts);
    DUNNOCK_UNROLL
    for (Floats& value : values) {
      value = first < row.depth ? load(kFloats, from) : hn::Zero(kFloats);
      if (first < row.depth && first + kLanes > row.depth)
        value = hn::IfThenElseZero(hn::FirstN(kFloats, row.depth - first), value);
      // As integers, NaN and infinity are the greatest.
      magnitudes = hn::Max(magnitudes, hn::BitCast(kInts, hn::Abs(value)));
      first += kLanes;
      from += row.vector_bytes;
    }
    // A power of two, so that scaling is exact: 2^-21 of the greatest exponent.
    constexpr int32_t kExponent = 1 << 23;
    const int32_t greatest = hn::GetLane(hn::MaxOfLanes(kInts, magnitudes)) / kExponent;
    const int32_t exponent = (greatest > 22 ? greatest : 22) - 21;
    const int32_t step = greatest == 255 ? -1 : exponent * kExponent;
    std::memcpy(&group->step, &step, sizeof step);
    const Floats inverse = hn::BitCast(kFloats, hn::Set(kInts, (254 - exponent) * kExponent));

    Ints sums = hn::Zero(kInts);
    DUNNOCK_UNROLL
    for (int i = 0; i < kGroupVectors; ++i) {
      const Ints steps = hn::NearestInt(hn::Mul(values[i], inverse));
      sums = hn::Add(sums, steps);
      const Ints halves = hn::Set(kInts, 0x8080);
      Ints digits = hn::Xor(hn::Add(steps, halves), halves);
      DUNNOCK_UNROLL
      for (int8_t* place : group->digits) {
        store(narrow(hn::And(digits, hn::Set(kInts, 255))), place + i * kLanes);
        digits = hn::ShiftRight<8>(digits);
      }
    }
    group->sum = hn::GetLane(hn::SumOfLanes(kInts, sums));
  }
}

HWY_INLINE void dot_nibbles(Ints& sum, Ints nibbles, Ints digits) {
#if HWY_TARGET == HWY_AVX2 && !defined(__AVXVNNI__)
  // Products this small cannot saturate.
  const __m256i pairs = _mm256_maddubs_epi16(nibbles.raw, digits.raw);
  sum = hn::Add(sum, Ints{_mm256_madd_epi16(pairs, _mm256_set1_epi16(1))});
#else
  const Ints offset = hn::BitCast(kInts, hn::Set(kBytes, kByteOffset));
  dot(sum, ByteInputs(hn::Xor(nibbles, offset)), ByteWeights(digits));
#endif
}

HWY_INLINE void store_compact(const CompactCall& call, const Floats (&totals)[kCompactBlocks]) {
  DUNNOCK_UNROLL
  for (int block = 0; block < kCompactBlocks; ++block) {
    if (block >= call.blocks) break;
    const Floats sum = hn::Add(totals[block], load(kFloats, call.biases + block * kLanes));
    store(hn::Min(hn::Set(kFloats, call.max), hn::Max(hn::Set(kFloats, call.min), sum)),
          call.output + block * call.output_block_bytes);
  }
}

inline void nibble_panel(const CompactCall& call) {
  const Ints low_halves = hn::Set(kInts, 0x0f0f0f0f);
  const Ints zero_bits = hn::Set(kInts, 15);
  Floats totals[kCompactBlocks];
  for (Floats& total : totals) total = hn::Zero(kFloats);
  const std::byte* weights = call.weights;
  const auto* group = static_cast<const DigitGroup*>(call.input);
  for (int64_t left = call.depth; left > 0; left -= kDigitGroup, ++group) {
    Ints sums[kCompactBlocks][kDigits];
    DUNNOCK_UNROLL
    for (auto& block_sums : sums) {
      for (Ints& sum : block_sums) sum = hn::Zero(kInts);
    }
    DUNNOCK_UNROLL
    for (int first = 0; first < kDigitGroup; first += 8) {
      DUNNOCK_UNROLL
      for (auto& block_sums : sums) {
        const Ints codes = load(kInts, weights);
        weights += kVectorBytes;
        const Ints low = hn::And(codes, low_halves);
        const Ints high = hn::And(hn::ShiftRight<4>(codes), low_halves);
        DUNNOCK_UNROLL
        for (int place = 0; place < kDigits; ++place) {
          dot_nibbles(block_sums[place], low, broadcast(kInts, group->digits[place] + first));
          dot_nibbles(block_sums[place], high, broadcast(kInts, group->digits[place] + first + 4));
        }
      }
    }
    DUNNOCK_UNROLL
    for (int block = 0; block < kCompactBlocks; ++block) {
      const Ints word = load(kInts, weights);
      weights += kVectorBytes;
      const Ints upper = hn::Add(hn::ShiftLeft<8>(sums[block][2]), sums[block][1]);
      const Ints excess = hn::Mul(hn::And(word, zero_bits), hn::Set(kInts, group->sum));
      const Ints sum = hn::Add(hn::ShiftLeft<8>(upper), hn::Sub(sums[block][0], excess));
      totals[block] =
          hn::MulAdd(hn::Mul(hn::ConvertTo(kFloats, sum), hn::Set(kFloats, group->step)),
                     hn::BitCast(kFloats, hn::AndNot(zero_bits, word)), totals[block]);
    }
  }
  store_compact(call, totals);
}

/// `Weight` is int8_t or hwy::float16_t.
template <typename Weight>
void widening_panel(const CompactCall& call) {
  constexpr bool kIsCode = std::is_same_v<Weight, int8_t>;
  const auto* weights = reinterpret_cast<const Weight*>(call.weights);
  const auto* input = static_cast<const float*>(call.input);
  const auto add_input = [&](Floats(&sums)[kCompactBlocks]) {
    const Floats value = hn::Set(kFloats, *input++);
    DUNNOCK_UNROLL
    for (int block = 0; block < kCompactBlocks; ++block, weights += kLanes) {
      const auto stored = load(hn::Rebind<Weight, decltype(kFloats)>(), weights);
      if constexpr (kIsCode) {
        const Ints steps =
            hn::Sub(hn::PromoteTo(kInts, stored), load(kInts, call.zero_points + block * kLanes));
        sums[block] = hn::MulAdd(hn::ConvertTo(kFloats, steps), value, sums[block]);
      } else {
        sums[block] = hn::MulAdd(hn::PromoteTo(kFloats, stored), value, sums[block]);
      }
    }
  };
  // Two sets of sums, so that no addition waits for the last.
  Floats even[kCompactBlocks];
  Floats odd[kCompactBlocks];
  for (int block = 0; block < kCompactBlocks; ++block) even[block] = odd[block] = hn::Zero(kFloats);
  for (int64_t pairs = call.depth / 2; pairs > 0; --pairs) {
    add_input(even);
    add_input(odd);
  }
  if (call.depth % 2 == 1) add_input(even);
  for (int block = 0; block < kCompactBlocks; ++block) {
    even[block] = hn::Add(even[block], odd[block]);
    if (kIsCode) even[block] = hn::Mul(even[block], load(kFloats, call.scales + block * kLanes));
  }
  store_compact(call, even);
}

constexpr bool kHasByteDot = std::is_same_v<ByteWeights, Ints>;
/// The portable kernels have no instruction that widens quickly.
constexpr bool kWidensQuickly = kHasByteDot || kLanes > 4;

constexpr CompactKernels kCompactKernels = {
    .panel_blocks = kCompactBlocks,
    .most_nibble_rows = kHasByteDot      ? 256
                        : kWidensQuickly ? 2
                                         : 0,
    .most_other_rows = kWidensQuickly ? 1 : 0,
    .split_digits = split_digits,
    .nibbles = nibble_panel,
    .bytes = widening_panel<int8_t>,
    .halves = widening_panel<hwy::float16_t>,
};

}  // namespace dunnock::cpu::DUNNOCK_ISA
