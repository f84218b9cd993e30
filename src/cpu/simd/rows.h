// Reductions along one axis: sums and extremes, softmax and layer normalization.
#pragma once

#include "cpu/simd/float_elementwise.h"
#include "firmware/softmax.h"

namespace dunnock::cpu::DUNNOCK_ISA {

/// Walks the rows of a RowsCall, whose elements become lanes of Elements::Sum.
template <typename Elements>
class Rows {
 public:
  using Vector = typename Elements::Sum;

  HWY_INLINE explicit Rows(const RowsCall& call)
      : call_(call),
        last_(call.is_across_lanes ? (call.count - 1) / kLanes : call.count - 1),
        is_in_last_(hn::FirstN(kTag, call.is_across_lanes ? call.count - last_ * kLanes : kLanes)) {
  }

  /// Calls visit() with each row in turn as the current one.
  template <typename Visit>
  HWY_INLINE void for_each(Visit visit) {
    for (int64_t row = 0; row < call_.rows; ++row) {
      visit();
      call_.input += Elements::kPixelSize;
      call_.output += Elements::kPixelSize;
    }
  }

  int64_t vectors() const { return last_ + 1; }
  HWY_INLINE Vector input(int64_t i) const {
    return Elements::load_pixel(call_.input + i * call_.input_step);
  }
  HWY_INLINE std::byte* output(int64_t i) const { return call_.output + i * call_.output_step; }

  // Each gives its result for term(i) of the row's vectors, in all lanes that the row has.
  template <typename Term>
  HWY_INLINE Vector sum(Term term) const {
    Vector total = hn::IfThenElseZero(is_in_last_, term(last_));
    for (int64_t i = 0; i < last_; ++i) total = hn::Add(total, term(i));
    return call_.is_across_lanes ? hn::SumOfLanes(kTag, total) : total;
  }
  template <typename Term>
  HWY_INLINE Vector largest(Term term) const {
    constexpr auto kLeast =
        static_cast<hn::TFromV<Vector>>(Elements::kAreBytes ? -256 : -__builtin_inff());
    Vector best = hn::IfThenElse(is_in_last_, term(last_), hn::Set(kTag, kLeast));
    for (int64_t i = 0; i < last_; ++i) best = hn::Max(best, term(i));
    return call_.is_across_lanes ? hn::MaxOfLanes(kTag, best) : best;
  }
  HWY_INLINE Vector sum() const {
    return sum([&](int64_t i) { return input(i); });
  }
  HWY_INLINE Vector largest() const {
    return largest([&](int64_t i) { return input(i); });
  }

 private:
  static constexpr auto kTag = Elements::kSums;

  RowsCall call_;
  int64_t last_;
  hn::Mask<std::remove_const_t<decltype(kTag)>> is_in_last_;
};

template <typename Elements>
void reduce_rows(RowReduction reduction, const Epilogue* epilogue, const RowsCall& call) {
  [[maybe_unused]] const typename Elements::Rounding rounding;
  Rows<Elements> rows(call);
  rows.for_each([&] {
    if (reduction == RowReduction::kSum)
      return Elements::finish_sum(*epilogue, rows.sum(), rows.output(0));
    const auto extreme =
        reduction == RowReduction::kMax
            ? rows.largest()
            : hn::Neg(rows.largest([&](int64_t i) { return hn::Neg(rows.input(i)); }));
    Elements::store_pixel(extreme, rows.output(0));
  });
}

inline void float_softmax(const RowsCall& call) {
  Rows<FloatElements> rows(call);
  rows.for_each([&] {
    const Floats largest = rows.largest();
    const Floats share = hn::Div(constant(1), rows.sum([&](int64_t i) {
      const Floats power = exponential(hn::Sub(rows.input(i), largest));
      store(power, rows.output(i));
      return power;
    }));
    for (int64_t i = 0; i < rows.vectors(); ++i)
      store(hn::Mul(load(kFloats, rows.output(i)), share), rows.output(i));
  });
}

/// The upper halves of unsigned products.
HWY_INLINE Ints multiply_high(Ints a, Ints b) {
  constexpr hn::ScalableTag<uint32_t> kWords;
  constexpr hn::ScalableTag<uint64_t> kLongs;
  const auto odd = [&](Ints v) {
    return hn::BitCast(kWords, hn::ShiftRight<32>(hn::BitCast(kLongs, v)));
  };
  const auto of_even = hn::MulEven(hn::BitCast(kWords, a), hn::BitCast(kWords, b));
  return hn::OddEven(hn::BitCast(kInts, hn::MulEven(odd(a), odd(b))),
                     hn::BitCast(kInts, hn::ShiftRight<32>(of_even)));
}

/// firmware::softmax, a vector at a time.
inline void byte_softmax(const firmware::SoftmaxTable& table, int32_t* scratch,
                         const RowsCall& call) {
  const uint64_t one = uint64_t{table.steps_in_one} << firmware::kSoftmaxPowerBits;
  constexpr int kShift = firmware::kSoftmaxPowerBits + firmware::kSoftmaxStepBits - 32;
  Rows<ByteElements> rows(call);
  rows.for_each([&] {
    const Ints largest = rows.largest();
    // The total passes 32 bits, so it is kept in two halves.
    int32_t halves[2][kLanes];
    store(rows.sum([&](int64_t i) {
      const Ints distance = hn::And(hn::Sub(largest, rows.input(i)), hn::Set(kInts, 255));
      const Ints power = look_up_words(table.powers, distance);
      store(power, scratch + i * kLanes);
      return hn::ShiftRight<15>(power);
    }),
          halves[1]);
    store(rows.sum([&](int64_t i) {
      return hn::And(load(kInts, scratch + i * kLanes), hn::Set(kInts, 0x7fff));
    }),
          halves[0]);
    const auto share_of = [&](int lane) {
      return static_cast<int32_t>(
          one / ((static_cast<uint64_t>(halves[1][lane]) << 15) + halves[0][lane]));
    };
    Ints share = hn::Set(kInts, share_of(0));
    if (!call.is_across_lanes) {
      for (int lane = 0; lane < kLanes; ++lane) halves[0][lane] = share_of(lane);
      share = load(kInts, halves[0]);
    }
    const Ints origin = hn::Set(kInts, ((table.zero_point + 128) << kShift) + (1 << (kShift - 1)));
    for (int64_t i = 0; i < rows.vectors(); ++i) {
      const Ints steps = multiply_high(load(kInts, scratch + i * kLanes), share);
      ByteElements::store_pixel(hn::ShiftRight<kShift>(hn::Add(steps, origin)), rows.output(i));
    }
  });
}

inline void normalize_rows(const Normalization& shared_form, const RowsCall& call) {
  const Normalization form = shared_form;
  const Floats share = constant(1 / static_cast<float>(call.count));
  Rows<FloatElements> rows(call);
  rows.for_each([&] {
    const Floats mean = form.centres ? hn::Mul(rows.sum(), share) : constant(0);
    const auto centred = [&](int64_t i) { return hn::Sub(rows.input(i), mean); };
    const Floats squares = rows.sum([&](int64_t i) { return hn::Mul(centred(i), centred(i)); });
    const Floats factor =
        hn::Div(constant(1), hn::Sqrt(hn::MulAdd(squares, share, constant(form.epsilon))));
    for (int64_t i = 0; i < rows.vectors(); ++i) {
      store(hn::MulAdd(hn::Mul(centred(i), factor), load(kFloats, form.scales + i * kLanes),
                       load(kFloats, form.shifts + i * kLanes)),
            rows.output(i));
    }
  });
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
