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

  /// For lanes whose low part is 0.
  HWY_INLINE Ints multiply_once(Ints sums) const {
    return truncate(fma_toward_zero(hn::ConvertTo(kFloats, sums), high, offset));
  }

  HWY_INLINE Ints multiply(Ints sums) const {
    const Floats a = hn::ConvertTo(kFloats, sums);
    return truncate(fma_toward_zero(a, high, fma_toward_zero(a, low, offset)));
  }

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
  const auto lowest = static_cast<uint8_t>(epilogue.min);
  const auto highest = static_cast<uint8_t>(epilogue.max);
  const auto bytes = [&](int at) { return formulas.apply(epilogue.kind, load(kInts, sums + at)); };
  int at = 0;
  for (; at + kVectorBytes <= pixels * kLanes; at += kVectorBytes) {
    const Bytes group =
        pack(bytes(at), bytes(at + kLanes), bytes(at + 2 * kLanes), bytes(at + 3 * kLanes));
    store(hn::Min(hn::Max(group, hn::Set(kBytes, lowest)), hn::Set(kBytes, highest)), output + at);
  }
  for (; at < pixels * kLanes; at += kLanes) {
    store(narrow(clamp(bytes(at), hn::Set(kInts, lowest), hn::Set(kInts, highest))), output + at);
  }
  for (int i = 0; i < epilogue.correction_count; ++i) {
    correct(epilogue.corrections[i], sums, reinterpret_cast<uint8_t*>(output), pixels);
  }
}

HWY_INLINE Ints apply_to_all(Formula::Kind kind, const Formula& formula, Ints sums) {
  const Formulas formulas{hn::Set(kFloats, formula.high), hn::Set(kFloats, formula.low),
                          hn::Set(kFloats, formula.offset)};
  return formulas.apply(kind, hn::Add(sums, hn::Set(kInts, formula.bias)));
}

inline void apply_formula(Formula::Kind kind, const Formula& formula, const int32_t* sums,
                          int32_t* bytes) {
  [[maybe_unused]] const RoundingScope rounding;
  store(apply_to_all(kind, formula, load(kInts, sums)), bytes);
}

inline bool rises_at(Formula::Kind kind, const Formula& formula, const int32_t* rises, int count,
                     int first_byte) {
  [[maybe_unused]] const RoundingScope rounding;
  for (int at = 0; at < count; at += kLanes) {
    const Ints sums = load(kInts, rises + at);
    const Ints from = hn::Iota(kInts, first_byte + at);
    const auto has_risen = hn::Gt(apply_to_all(kind, formula, sums), from);
    const auto rose_early =
        hn::Gt(apply_to_all(kind, formula, hn::Sub(sums, hn::Set(kInts, 1))), from);
    if (!hn::AllFalse(kInts,
                      hn::AndNot(hn::AndNot(rose_early, has_risen), hn::FirstN(kInts, count - at))))
      return false;
  }
  return true;
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
