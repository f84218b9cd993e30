// What differs between floats and bytes in a sum of products. The loops are written once over this.
#pragma once

#include "cpu/simd/epilogue.h"

namespace dunnock::cpu::DUNNOCK_ISA {

/// Keeps NaN: x86 returns the second operand if either is one, and Arm returns the NaN.
HWY_INLINE Floats clamp(Floats value, Floats min, Floats max) {
  return hn::Min(max, hn::Max(min, value));
}

struct FloatElements {
  using Sum = Floats;
  using Inputs = Floats;
  using Weights = Floats;
  using Rounding = KeepRounding;
  static constexpr bool kAreBytes = false;
  static constexpr int kPixelSize = kVectorBytes;

  static constexpr auto kSums = kFloats;

  static HWY_INLINE Sum load_pixel(const std::byte* from) { return load(kFloats, from); }
  static HWY_INLINE void store_pixel(Sum values, std::byte* to) { store(values, to); }
  static HWY_INLINE void multiply_add(Sum& sum, Inputs inputs, Weights weights) {
    sum = hn::MulAdd(inputs, weights, sum);
  }

  /// The usual epilogue, for a group of pixels.
  class Finisher {
   public:
    HWY_INLINE explicit Finisher(const Epilogue& epilogue)
        : min_(hn::Set(kFloats, epilogue.min)), max_(hn::Set(kFloats, epilogue.max)) {}

    HWY_INLINE void write_pixel(Sum sum, std::byte* output) const {
      store(clamp(sum, min_, max_), output);
    }

    HWY_INLINE void write_group(const Sum* sums, std::byte* output) const {
      DUNNOCK_UNROLL
      for (int pixel = 0; pixel < kPixelGroup; ++pixel)
        write_pixel(sums[pixel], output + pixel * kPixelSize);
    }

   private:
    Floats min_;
    Floats max_;
  };

  /// Any epilogue, for any number of pixels.
  static void finish_stored(const Epilogue& epilogue, const float* sums, std::byte* output,
                            int pixels) {
    const Finisher finisher(epilogue);
    for (int pixel = 0; pixel < pixels; ++pixel) {
      finisher.write_pixel(load(kFloats, sums + pixel * kLanes), output + pixel * kPixelSize);
    }
  }

  /// For a pool, whose epilogue holds a factor.
  static HWY_INLINE void finish_sum(const Epilogue& epilogue, Sum sum, std::byte* output) {
    Finisher(epilogue).write_pixel(hn::Mul(sum, load(kFloats, epilogue.vectors)), output);
  }
};

struct ByteElements {
  using Sum = Ints;
  using Inputs = ByteInputs;
  using Weights = ByteWeights;
  using Rounding = RoundingScope;
  static constexpr bool kAreBytes = true;
  static constexpr int kPixelSize = kLanes;

  static constexpr auto kSums = kInts;

  static HWY_INLINE Sum load_pixel(const std::byte* from) { return widen(from); }
  static HWY_INLINE void store_pixel(Sum values, std::byte* to) { store(narrow(values), to); }
  static HWY_INLINE void multiply_add(Sum& sum, const Inputs& inputs, const Weights& weights) {
    dot(sum, inputs, weights);
  }

  class Finisher {
   public:
    HWY_INLINE explicit Finisher(const Epilogue& epilogue) : formulas_(Formulas::of(epilogue)) {}

    HWY_INLINE void write_pixel(Sum sum, std::byte* output) const {
      store(narrow(formulas_.multiply_once(sum)), output);
    }

    HWY_INLINE void write_group(const Sum* sums, std::byte* output) const {
      store(pack(formulas_.multiply_once(sums[0]), formulas_.multiply_once(sums[1]),
                 formulas_.multiply_once(sums[2]), formulas_.multiply_once(sums[3])),
            output);
    }

   private:
    Formulas formulas_;
  };

  static constexpr auto finish_stored = DUNNOCK_ISA::finish_stored;

  /// For a sum without its bias.
  static HWY_INLINE void finish_sum(const Epilogue& epilogue, Sum sum, std::byte* output) {
    const Sum biased = hn::Add(sum, load(kInts, epilogue.vectors));
    if (epilogue.is_usual) return Finisher(epilogue).write_pixel(biased, output);
    int32_t stored[kLanes];
    store(biased, stored);
    finish_stored(epilogue, stored, output, 1);
  }
};

/// A tile's sums in memory, for the epilogues that are not done in registers.
template <typename Elements, int kRows, int kPixels>
struct StoredSums {
  HWY_INLINE explicit StoredSums(const typename Elements::Sum (&sums)[kRows][kPixels]) {
    DUNNOCK_UNROLL
    for (int row = 0; row < kRows; ++row) {
      DUNNOCK_UNROLL
      for (int pixel = 0; pixel < kPixels; ++pixel)
        store(sums[row][pixel], rows[row] + pixel * kLanes);
    }
  }

  alignas(kVectorBytes) hn::TFromV<typename Elements::Sum> rows[kRows][kPixels * kLanes];
};

}  // namespace dunnock::cpu::DUNNOCK_ISA
