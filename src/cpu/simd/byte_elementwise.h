// Elementwise operators on bytes, and the conversions at a model's edges.
#pragma once

#include "cpu/simd/elements.h"

namespace dunnock::cpu::DUNNOCK_ISA {

/// Calls write(results, output) for each group of pixels, with apply(a, b) of each.
template <typename Apply, typename Write>
HWY_INLINE void for_each_pair_group(const PairCall call, Apply apply, Write write) {
  for (int64_t first = 0; first < call.pixels; first += kPixelGroup) {
    Ints results[1][kPixelGroup];
    DUNNOCK_UNROLL
    for (int i = 0; i < kPixelGroup; ++i) {
      results[0][i] = apply(widen(call.a + (first + i) * call.a_step),
                            widen(call.b + (first + i) * call.b_step));
    }
    write(results, call.output + first * kLanes);
  }
}

inline void weighted_sum(const WeightedSum& sum, const PairCall& call) {
  const Ints a_factor = hn::Set(kInts, sum.a_factor);
  const Ints b_factor = hn::Set(kInts, sum.b_factor);
  const Ints offset = hn::Set(kInts, sum.offset);
  const Ints shift = hn::Set(kInts, sum.shift);
  const Bytes lowest = hn::Set(kBytes, sum.lowest);
  const Bytes highest = hn::Set(kBytes, sum.highest);
  for_each_pair_group(
      call,
      [&](Ints a, Ints b) {
        return hn::Shr(hn::Add(hn::Add(hn::Mul(a, a_factor), offset), hn::Mul(b, b_factor)), shift);
      },
      [&](const auto& results, std::byte* output) {
        const Ints* four = results[0];
        store(hn::Min(hn::Max(pack(four[0], four[1], four[2], four[3]), lowest), highest), output);
      });
}

inline void product(int32_t a_zero, int32_t b_zero, const Epilogue& epilogue,
                    const PairCall& call) {
  [[maybe_unused]] const RoundingScope rounding;
  const Ints bias = load(kInts, epilogue.vectors);
  const ByteElements::Finisher finisher(epilogue);
  for_each_pair_group(
      call,
      [&](Ints a, Ints b) {
        return hn::Add(
            hn::Mul(hn::Sub(a, hn::Set(kInts, a_zero)), hn::Sub(b, hn::Set(kInts, b_zero))), bias);
      },
      [&](const auto& results, std::byte* output) {
        if (epilogue.is_usual) return finisher.write_group(results[0], output);
        finish_stored(epilogue, StoredSums<ByteElements, 1, kPixelGroup>(results).rows[0], output,
                      kPixelGroup);
      });
}

inline void finish(const Epilogue& epilogue, int32_t* sums, std::byte* output, int pixels) {
  [[maybe_unused]] const RoundingScope rounding;
  const Ints bias = load(kInts, epilogue.vectors);
  const auto sum = [&](int pixel) { return hn::Add(load(kInts, sums + pixel * kLanes), bias); };
  if (!epilogue.is_usual) {
    for (int pixel = 0; pixel < pixels; ++pixel) store(sum(pixel), sums + pixel * kLanes);
    return finish_stored(epilogue, sums, output, pixels);
  }
  const ByteElements::Finisher finisher(epilogue);
  int pixel = 0;
  for (; pixel + kPixelGroup <= pixels; pixel += kPixelGroup) {
    const Ints group[] = {sum(pixel), sum(pixel + 1), sum(pixel + 2), sum(pixel + 3)};
    finisher.write_group(group, output + pixel * kLanes);
  }
  for (; pixel < pixels; ++pixel) finisher.write_pixel(sum(pixel), output + pixel * kLanes);
}

/// Calls convert(from, to) on runs of kVectorBytes elements, and touches nothing past `count`.
template <typename From, typename To, typename Convert>
HWY_INLINE void convert_exactly(const From* input, To* output, int64_t count, Convert convert) {
  int64_t at = 0;
  for (; at + kVectorBytes <= count; at += kVectorBytes) convert(input + at, output + at);
  if (at == count) return;
  From last_input[kVectorBytes] = {};
  To last_output[kVectorBytes];
  std::memcpy(last_input, input + at, (count - at) * sizeof(From));
  convert(last_input, last_output);
  std::memcpy(output + at, last_output, (count - at) * sizeof(To));
}

inline void look_up(const uint8_t* table, const uint8_t* input, uint8_t* output, int64_t count) {
  convert_exactly(input, output, count,
                  [&](const uint8_t* from, uint8_t* to) { store(look_up_bytes(table, from), to); });
}

template <typename Divide>
HWY_INLINE void quantize_by(const float* input, uint8_t* output, int64_t count, int32_t zero,
                            Divide divide) {
  // Adding this rounds to even and leaves the integer in the low bits.
  constexpr float kRounder = 0x1.8p23F;
  const Floats rounder = hn::Set(kFloats, kRounder);
  const Ints origin = hn::Sub(hn::BitCast(kInts, rounder), hn::Set(kInts, zero));
  const Floats floor = hn::Set(kFloats, -512);
  const auto byte = [&](const float* from) {
    const Floats steps = divide(load(kFloats, from));
    // NaN fails the comparison, and so gets the lowest code.
    const Floats bounded = hn::IfThenElse(hn::Gt(steps, floor), steps, floor);
    return hn::Sub(hn::BitCast(kInts, hn::Add(bounded, rounder)), origin);
  };
  const auto convert = [&](const float* from, uint8_t* to) {
    store(pack(byte(from), byte(from + kLanes), byte(from + 2 * kLanes), byte(from + 3 * kLanes)),
          to);
  };
  // The caller's floats may lie anywhere, and loads across cache lines take twice as long.
  int64_t head = 0;
  if (count >= 2 * kVectorBytes) {
    convert(input, output);
    head = kVectorBytes - reinterpret_cast<uintptr_t>(input) % kVectorBytes / sizeof(float);
  }
  convert_exactly(input + head, output + head, count - head, convert);
}

inline void quantize(const float* input, uint8_t* output, int64_t count, const Quantizing& form) {
  const Floats scale = hn::Set(kFloats, form.scale);
  const Floats high = hn::Set(kFloats, form.high);
  const Floats low = hn::Set(kFloats, form.low);
  if (form.low == 0)
    return quantize_by(input, output, count, form.zero,
                       [=](Floats x) { return hn::Div(x, scale); });
  quantize_by(input, output, count, form.zero,
              [=](Floats x) { return hn::MulAdd(x, high, hn::Mul(x, low)); });
}

inline void widen_halves(const uint16_t* input, float* output, int64_t count) {
  convert_exactly(input, output, count, [](const uint16_t* from, float* to) {
    for (int at = 0; at < kVectorBytes; at += kLanes) {
      const Ints half =
          hn::PromoteTo(kInts, load(hn::Rebind<uint16_t, decltype(kInts)>(), from + at));
      const Ints size = hn::And(half, hn::Set(kInts, 0x7fff));
      // The exponent's bias grows from 15 to 127, and all ones stay all ones.
      const Ints rebias = hn::IfThenElse(hn::Lt(size, hn::Set(kInts, 0x7c00)),
                                         hn::Set(kInts, 112 << 23), hn::Set(kInts, 224 << 23));
      const Floats subnormal = hn::Mul(hn::ConvertTo(kFloats, size), hn::Set(kFloats, 0x1p-24F));
      const Ints bits =
          hn::IfThenElse(hn::Lt(size, hn::Set(kInts, 0x400)), hn::BitCast(kInts, subnormal),
                         hn::Add(hn::ShiftLeft<13>(size), rebias));
      store(hn::Or(bits, hn::ShiftLeft<16>(hn::Xor(half, size))), to + at);
    }
  });
}

inline void dequantize(const uint8_t* input, float* output, int64_t count, float scale,
                       int32_t zero) {
  convert_exactly(input, output, count, [&](const uint8_t* from, float* to) {
    for (int at = 0; at < kVectorBytes; at += kLanes) {
      const Ints steps = hn::Sub(widen(from + at), hn::Set(kInts, zero));
      store(hn::Mul(hn::ConvertTo(kFloats, steps), hn::Set(kFloats, scale)), to + at);
    }
  });
}

inline void flip_sign(const uint8_t* input, uint8_t* output, int64_t count) {
  convert_exactly(input, output, count, [](const uint8_t* from, uint8_t* to) {
    store(hn::Xor(load(kBytes, from), hn::Set(kBytes, 128)), to);
  });
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
