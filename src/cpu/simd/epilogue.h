// From int32 sums to bytes.
#pragma once

#include DUNNOCK_ISA_HEADER

namespace dunnock::cpu::DUNNOCK_ISA {

/// A Formula in each lane.
struct Formulas {
  Floats high;
  Floats low;
  Floats offset;

  static HWY_INLINE Formulas of(const Epilogue& epilogue) {
    return {load(kFloats, epilogue.vectors + kVectorBytes),
            load(kFloats, epilogue.vectors + 2 * kVectorBytes),
            load(kFloats, epilogue.vectors + 3 * kVectorBytes)};
  }

  HWY_INLINE Ints multiply(Ints sums) const { return multiply_down(sums, high, low, offset); }

  HWY_INLINE Ints apply(Formula::Kind kind, Ints sums) const {
    if (kind == Formula::kMultiply) return multiply(sums);
    return hn::ConvertTo(kInts,
                         hn::Add(hn::Round(hn::Div(hn::ConvertTo(kFloats, sums), high)), offset));
  }
};

HWY_INLINE Ints clamp(Ints value, Ints lowest, Ints highest) {
  return hn::Min(hn::Max(value, lowest), highest);
}

inline void correct(const Correction& correction, const int32_t* sums, uint8_t* bytes, int pixels) {
  for (int at = correction.lane; at < pixels * kLanes; at += kLanes) {
    int byte = bytes[at];
    while (sums[at] < correction.least[byte]) --byte;
    while (sums[at] >= correction.least[byte + 1]) ++byte;
    bytes[at] = byte;
  }
}

/// Any epilogue. The caller holds a RoundingScope.
HWY_NOINLINE inline void finish_stored(const Epilogue& epilogue, const int32_t* sums,
                                       std::byte* output, int pixels) {
  const Formulas formulas = Formulas::of(epilogue);
  const Ints lowest = hn::Set(kInts, static_cast<int32_t>(epilogue.min));
  const Ints highest = hn::Set(kInts, static_cast<int32_t>(epilogue.max));
  for (int at = 0; at < pixels * kLanes; at += kLanes) {
    const Ints bytes =
        clamp(formulas.apply(epilogue.kind, load(kInts, sums + at)), lowest, highest);
    store(hn::DemoteTo(kPixelBytes, bytes), output + at);
  }
  for (int i = 0; i < epilogue.correction_count; ++i) {
    correct(epilogue.corrections[i], sums, reinterpret_cast<uint8_t*>(output), pixels);
  }
}

inline void finish(const Epilogue& epilogue, const int32_t* sums, std::byte* output, int pixels) {
  [[maybe_unused]] const RoundingScope rounding;
  finish_stored(epilogue, sums, output, pixels);
}

inline void apply_formula(Formula::Kind kind, const Formula& formula, const int32_t* sums,
                          int32_t* bytes, int64_t count) {
  [[maybe_unused]] const RoundingScope rounding;
  const Formulas formulas{hn::Set(kFloats, formula.high), hn::Set(kFloats, formula.low),
                          hn::Set(kFloats, formula.offset)};
  for (int64_t at = 0; at < count; at += kLanes) {
    const Ints biased = hn::Add(load(kInts, sums + at), hn::Set(kInts, formula.bias));
    store(clamp(formulas.apply(kind, biased), hn::Zero(kInts), hn::Set(kInts, 255)), bytes + at);
  }
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
