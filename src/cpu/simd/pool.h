// Max pools, average pools and means.
#pragma once

#include "cpu/simd/elements.h"

namespace dunnock::cpu::DUNNOCK_ISA {

template <typename Vector, typename Step>
HWY_INLINE Vector fold_window(const PoolCall& call, const PoolWindow& window, Vector result,
                              Step step) {
  const std::byte* row = call.input + window.offset;
  for (int y = 0; y < window.rows; ++y, row += call.row_bytes) {
    for (int x = 0; x < window.columns; ++x) result = step(result, row + x * call.column_bytes);
  }
  return result;
}

template <typename Elements>
void pool(const PoolCall& shared_call) {
  [[maybe_unused]] const typename Elements::Rounding rounding;
  const PoolCall call = shared_call;
  constexpr std::conditional_t<Elements::kAreBytes, decltype(kPixelBytes), decltype(kFloats)>
      kPixel;
  const auto larger = [&](auto largest, const std::byte* from) {
    return hn::Max(largest, load(kPixel, from));
  };
  const auto plus = [](auto sum, const std::byte* from) {
    return hn::Add(sum, Elements::load_pixel(from));
  };

  for (int64_t pixel = 0; pixel < call.pixels; ++pixel) {
    const PoolWindow window = call.windows[pixel];
    std::byte* output = call.output + pixel * Elements::kPixelSize;
    if (call.takes_max) {
      store(fold_window(call, window, load(kPixel, call.input + window.offset), larger), output);
      continue;
    }
    const Epilogue& epilogue = call.epilogues[window.epilogue];
    const auto constant = load(Elements::kSums, epilogue.vectors);
    const auto sum = fold_window(call, window, hn::Zero(Elements::kSums), plus);
    const StoredSums<Elements, 1, 1> stored(
        {{Elements::kAreBytes ? hn::Add(sum, constant) : hn::Mul(sum, constant)}});
    Elements::finish_stored(epilogue, stored.rows[0], output, 1);
  }
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
