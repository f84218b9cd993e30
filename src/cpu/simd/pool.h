// Max pools, average pools and means.
#pragma once

#include "cpu/simd/elements.h"

namespace dunnock::cpu::DUNNOCK_ISA {

template <typename Vector, typename Step>
HWY_INLINE Vector fold_cells(const PoolCall& call, const std::byte* row, int rows, int columns,
                             Vector result, Step step) {
  for (int y = 0; y < rows; ++y, row += call.row_bytes) {
    for (int x = 0; x < columns; ++x) result = step(result, row + x * call.column_bytes);
  }
  return result;
}

template <int kSize, typename Vector, typename Step>
HWY_INLINE Vector fold_square(const PoolCall& call, const std::byte* corner, Vector result,
                              Step step) {
  DUNNOCK_UNROLL
  for (int cell = 0; cell < kSize * kSize; ++cell)
    result =
        step(result, corner + cell / kSize * call.row_bytes + cell % kSize * call.column_bytes);
  return result;
}

template <typename Vector, typename Step>
HWY_INLINE Vector fold_window(const PoolCall& call, const PoolWindow& window, Vector start,
                              Step step) {
  const std::byte* corner = call.input + window.offset;
  if (window.rows == 2 && window.columns == 2) return fold_square<2>(call, corner, start, step);
  if (window.rows == 3 && window.columns == 3) return fold_square<3>(call, corner, start, step);
  return fold_cells(call, corner, window.rows, window.columns, start, step);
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
    Elements::finish_sum(call.epilogues[window.epilogue],
                         fold_window(call, window, hn::Zero(Elements::kSums), plus), output);
  }
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
