// The loops of convolutions and dense layers, over the inner loops of L::Core.
//
// A layer L has these members:
//   Input, Output    Buffers
//   Y, X             Slides; a dense layer is a 1x1 window
//   kBatch, kInputChannels, kOutputChannels, kGroups
//   kRuns, kRunLength  a patch is kRuns runs of elements that lie together in the input
//   kTile            output pixels that the core computes at once
//   kPadding         what the padding holds: the input's zero point
//   kZeroPoint, kLowest, kHighest  of the output's codes
//   Scratch          the core's own bytes, aligned to 4
//   Border           room for one run, in a padded layer that is not depthwise
#pragma once

#include "layer.h"

namespace dunnock {
namespace firmware {

/// Makes in Border a run that meets the padding. It begins at column `left` of `row`, which is null
/// if it is all padding.
template <class L, typename T>
DUNNOCK_NOINLINE const T* padded_run(const T* row, int32_t left) {
  constexpr int32_t kChannels = L::kInputChannels;
  T* border = L::Border::row(0);
  L::Core::template fill<L::kRunLength>(static_cast<T>(L::kPadding), border);
  if (L::Y::is_padded() && row == nullptr) return border;
  const int32_t right = left + L::kRunLength / kChannels;
  const int32_t end = right < L::X::kInput ? right : L::X::kInput;
  DUNNOCK_KEEP_LOOP
  for (int32_t column = left > 0 ? left : 0; column < end; ++column) {
    L::Core::template copy<kChannels>(row + column * kChannels,
                                      border + (column - left) * kChannels);
  }
  return border;
}

/// One run of the patches of the tile's pixels [first, end), which lie in output row `y` from
/// column `x` on.
template <class L>
DUNNOCK_INLINE void gather_run(int32_t run, int32_t y, int32_t x, int32_t first, int32_t end) {
  using X = typename L::X;
  constexpr int32_t kPixels = L::kRunLength / L::kInputChannels;
  constexpr int32_t kRunsInRow = X::kSize / kPixels;
  constexpr bool kIsPadded = X::is_padded() || L::Y::is_padded();
  const auto* row = input_row<L>(y, run / kRunsInRow);
  // One comparison then tells a run that lies inside the image.
  const bool has_row = !L::Y::is_padded() || row != nullptr;
  const auto starts =
      static_cast<uint32_t>(has_row && kPixels <= X::kInput ? X::kInput - kPixels + 1 : 0);
  int32_t left = X::position(x, run % kRunsInRow);
  int32_t pixel = first;
  DUNNOCK_KEEP_LOOP
  do {
    const bool is_inside = !kIsPadded || static_cast<uint32_t>(left) < starts;
    L::Core::template place<L>(
        __builtin_expect(is_inside, 1) ? row + left * L::kInputChannels : padded_run<L>(row, left),
        pixel, run);
    left += X::kStride;
  } while (++pixel != end);
}

template <class L>
DUNNOCK_NOINLINE void gather_patches(uint32_t first_pixel) {
  constexpr int32_t kWidth = L::X::kOutput;
  auto y = static_cast<int32_t>(first_pixel / uint32_t{kWidth});
  auto x = static_cast<int32_t>(first_pixel % uint32_t{kWidth});
  DUNNOCK_KEEP_LOOP
  for (int32_t first = 0; first < L::kTile; first += kWidth - x, x = 0, ++y) {
    const int32_t end = first + kWidth - x < L::kTile ? first + kWidth - x : L::kTile;
    DUNNOCK_KEEP_LOOP
    for (int32_t run = 0; run < L::kRuns; ++run) gather_run<L>(run, y, x, first, end);
  }
}

/// Cores saturate to the type. Few layers have a narrower range, so it takes a pass of its own.
template <class L>
DUNNOCK_INLINE void clamp_rows(Rows rows) {
  L::Core::template clamp<L>(L::Output::row(rows.first),
                             rows.count() * L::X::kOutput * L::kOutputChannels);
}

template <class L>
DUNNOCK_INLINE void convolve(Rows rows) {
  const int32_t pixels = rows.count() * L::X::kOutput;
  auto* output = L::Output::row(rows.first);
  DUNNOCK_KEEP_LOOP
  for (int32_t pixel = 0; pixel < pixels; pixel = next_tile(pixel, L::kTile, pixels)) {
    gather_patches<L>(static_cast<uint32_t>(rows.first * L::X::kOutput + pixel));
    L::Core::template multiply<L>(output + pixel * L::kOutputChannels);
  }
  clamp_rows<L>(rows);
}

template <class L>
DUNNOCK_INLINE void convolve_pointwise(Rows rows) {
  L::Core::template pointwise<L>(L::Input::row(rows.first), L::Output::row(rows.first),
                                 rows.count() * L::X::kOutput);
  clamp_rows<L>(rows);
}

template <class L>
DUNNOCK_INLINE void convolve_depthwise(Rows rows) {
  L::Core::template begin_depthwise<L>();
  DUNNOCK_KEEP_LOOP
  for (int32_t y = rows.first; y < rows.end; ++y) L::Core::template depthwise<L>(y);
  clamp_rows<L>(rows);
}

}  // namespace firmware
}  // namespace dunnock
