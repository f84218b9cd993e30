// The backward pass and the update.
#pragma once

#include "cpu/simd/elements.h"
#include "cpu/training/kernels.h"

namespace dunnock::cpu::DUNNOCK_ISA {

constexpr hn::Rebind<int16_t, decltype(kInts)> kPixelShorts;
constexpr int kGradientPixelBytes = 2 * kLanes;

HWY_INLINE Ints widen_shorts(const void* from) {
  return hn::PromoteTo(kInts, load(kPixelShorts, from));
}

HWY_INLINE Ints low_halves(Ints words) { return hn::And(words, hn::Set(kInts, 0xffff)); }

template <int kBlocks>
HWY_NOINLINE void terms_of_blocks(const TermsCall& shared_call) {
  if constexpr (kBlocks > 1) {
    if (shared_call.blocks < kBlocks) return terms_of_blocks<kBlocks - 1>(shared_call);
  }
  const TermsCall call = shared_call;
  const Term* term = call.terms;
  for (int64_t pixel = 0; pixel < call.pixels; ++pixel) {
    Ints sums[kBlocks];
    DUNNOCK_UNROLL
    for (Ints& sum : sums) sum = hn::Zero(kInts);
    for (const Term* end = call.terms + call.ends[pixel]; term != end; ++term) {
      const std::byte* gradient = call.gradient + term->gradient_offset;
      const std::byte* weights = call.weights + term->weight_offset;
      DUNNOCK_UNROLL
      for (int block = 0; block < kBlocks; ++block) {
        dot_pairs(sums[block], widen_shorts(gradient + block * call.gradient_block_bytes),
                  load(kInts, weights + block * call.weight_block_bytes));
      }
    }
    DUNNOCK_UNROLL
    for (int block = 0; block < kBlocks; ++block)
      store(sums[block], call.sums + block * call.sums_block_bytes + pixel * kVectorBytes);
  }
}

inline void join(const std::byte* a, int32_t a_weight, const std::byte* b, int32_t b_weight,
                 int64_t pixels, std::byte* sums) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    Ints sum = hn::Zero(kInts);
    dot_pairs(sum, widen_shorts(a + pixel * kGradientPixelBytes), hn::Set(kInts, a_weight));
    dot_pairs(sum, widen_shorts(b + pixel * kGradientPixelBytes), hn::Set(kInts, b_weight));
    store(sum, sums + pixel * kVectorBytes);
  }
}

template <bool kIsMasked>
HWY_INLINE void narrow_block(const NarrowCall call) {
  const Ints gains = load(kInts, call.gains);
  const Ints high_gains = hn::ShiftLeft<16>(gains);
  const Ints half = hn::Set(kInts, 1 << (call.shift - 1));
  Ints peaks = load(kInts, call.peaks);
  Ints totals = hn::Zero(kInts);
  for (int64_t pixel = 0; pixel < call.pixels; ++pixel) {
    // sum * gain >> 16, from the sum's unsigned low half and its signed high half.
    const Ints sums = load(kInts, call.sums + pixel * kVectorBytes);
    Ints high = hn::BitCast(kInts, hn::MulHigh(hn::BitCast(kUnsignedShorts, sums),
                                               hn::BitCast(kUnsignedShorts, gains)));
    dot_pairs(high, sums, high_gains);
    if constexpr (kIsMasked) {
      const Ints bytes = widen(call.bytes + pixel * kLanes);
      high = hn::IfThenElseZero(hn::And(hn::Gt(bytes, hn::Set(kInts, call.lowest_byte)),
                                        hn::Lt(bytes, hn::Set(kInts, call.highest_byte))),
                                high);
    }
    peaks = hn::Or(peaks, hn::Xor(high, hn::BroadcastSignBit(high)));
    const Ints elements = clamp(hn::ShiftRightSame(hn::Add(high, half), call.shift),
                                hn::Set(kInts, INT16_MIN), hn::Set(kInts, INT16_MAX));
    totals = hn::Add(totals, elements);
    store(hn::DemoteTo(kPixelShorts, elements), call.gradient + pixel * kGradientPixelBytes);
  }
  store(peaks, call.peaks);
  store(totals, call.totals);
}

inline void narrow_gradient(const NarrowCall& call) {
  call.bytes != nullptr ? narrow_block<true>(call) : narrow_block<false>(call);
}

inline void pair_pixels(const PairingCall& shared_call) {
  const PairingCall call = shared_call;
  const auto pixel = [&](int32_t offset) {
    if (offset < 0) return hn::Zero(kInts);
    return call.zero_byte < 0 ? widen_shorts(call.input + offset)
                              : hn::Sub(widen(call.input + offset), hn::Set(kInts, call.zero_byte));
  };
  for (int64_t pair = 0; pair < call.pairs; ++pair) {
    store(hn::Or(low_halves(pixel(call.offsets[2 * pair])),
                 hn::ShiftLeft<16>(pixel(call.offsets[2 * pair + 1]))),
          call.output + pair * kVectorBytes);
  }
}

/// (sums * multipliers + noise) >> 32.
HWY_INLINE Ints rounded_products(Ints sums, Ints multipliers, Ints noise) {
  constexpr hn::ScalableTag<uint64_t> kLongs;
  const auto odd = [&](auto lanes) {
    return hn::BitCast(kInts, hn::ShiftRight<32>(hn::BitCast(kLongs, lanes)));
  };
  const auto total = [&](Ints a, Ints b, Ints low) {
    return hn::Add(hn::BitCast(kLongs, hn::MulEven(a, b)), hn::BitCast(kLongs, low));
  };
  return hn::OddEven(hn::BitCast(kInts, total(odd(sums), odd(multipliers), odd(noise))),
                     odd(total(sums, multipliers, hn::OddEven(hn::Zero(kInts), noise))));
}

HWY_INLINE Ints saturate_bytes(Ints values) {
  return clamp(values, hn::Set(kInts, INT8_MIN), hn::Set(kInts, INT8_MAX));
}

HWY_INLINE void write_forward(Ints steps, const LiveLayer::Place place, int rounds) {
  const Ints field = hn::Set(kInts, static_cast<int32_t>(255U << (8 * place.byte)));
  std::byte* words = place.words;
  for (int round = 1; true; ++round, words += place.round_bytes) {
    const Ints part = round == rounds ? steps : saturate_bytes(steps);
    store(hn::Or(hn::AndNot(field, load(kInts, words)),
                 hn::And(field, hn::ShiftLeftSame(part, 8 * place.byte))),
          words);
    if (round == rounds) return;
    steps = hn::Sub(steps, part);
  }
}

HWY_INLINE void write_backward(Ints steps, std::byte* to, int64_t stride, int pairs) {
  if (stride == 0) return store(low_halves(steps), to);
  alignas(kGradientPixelBytes) std::byte shorts[kGradientPixelBytes];
  store(hn::DemoteTo(kPixelShorts, steps), shorts);
  DUNNOCK_UNROLL
  for (int pair = 0; pair < kLanes / 2; ++pair) {
    if (pair < pairs) std::memcpy(to + pair * stride, shorts + 4 * pair, 4);
  }
}

inline void update(const UpdateCall& shared_call) {
  const UpdateCall call = shared_call;
  const Ints multipliers = load(kInts, call.multipliers);
  const Ints first_noise = load(kInts, call.noise);
  const Ints zero_points = load(kInts, call.zero_points);
  const Ints highest = hn::Set(kInts, call.delta_bytes == 1 ? INT8_MAX : INT16_MAX);
  const Ints half = hn::Set(kInts, 1 << (call.fraction_bits - 1));
  Ints changes = load(kInts, call.changes);
  for (int64_t i = 0; i < call.count; ++i) {
    const WeightPlaces places = call.places[i];
    const Ints noise = hn::Add(first_noise, hn::Set(kInts, static_cast<int32_t>(places.noise)));
    const Ints moves =
        rounded_products(load(kInts, call.sums + i * kVectorBytes), multipliers, noise);
    const Ints deltas =
        clamp(hn::Add(widen_shorts(call.deltas + i * kLanes), moves), hn::Not(highest), highest);
    store(hn::DemoteTo(kPixelShorts, deltas), call.deltas + i * kLanes);

    const Ints originals = hn::PromoteTo(
        kInts, load(hn::Rebind<int8_t, decltype(kInts)>(), call.originals + i * kLanes));
    const Ints codes = saturate_bytes(
        hn::Add(originals, hn::ShiftRightSame(hn::Add(deltas, half), call.fraction_bits)));
    changes = hn::Add(changes, hn::Sub(codes, originals));
    const Ints steps = hn::Sub(codes, zero_points);
    write_forward(steps, places.forward, call.rounds);
    if (places.backward != nullptr)
      write_backward(steps, places.backward, places.backward_stride, call.pairs);
  }
  store(changes, call.changes);
}

constexpr TrainingKernels kTrainingKernels = {.terms = terms_of_blocks<kTermBlocks>,
                                              .join = join,
                                              .narrow = narrow_gradient,
                                              .pair_pixels = pair_pixels,
                                              .update = update};

}  // namespace dunnock::cpu::DUNNOCK_ISA
