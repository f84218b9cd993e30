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

/// One run of the patch of the output pixel (y, x). One that meets the padding is made in Border.
template <class L, typename T = typename L::Input::Element>
DUNNOCK_INLINE const T* patch_run(int32_t y, int32_t x, int32_t run) {
  using X = typename L::X;
  constexpr int32_t kChannels = L::kInputChannels;
  constexpr int32_t kPixels = L::kRunLength / kChannels;
  constexpr int32_t kRunsInRow = X::kSize / kPixels;
  const T* row = input_row<L>(y, run / kRunsInRow);
  const int32_t left = X::position(x, run % kRunsInRow);
  const bool has_row = !L::Y::is_padded() || row != nullptr;
  if (has_row && (!X::is_padded() || (left >= 0 && left + kPixels <= X::kInput))) {
    return row + left * kChannels;
  }
  T* border = L::Border::row(0);
  for (int32_t i = 0; i < kPixels; ++i) {
    if (has_row && X::holds(left + i)) {
      L::Core::template copy<kChannels>(row + (left + i) * kChannels, border + i * kChannels);
    } else {
      L::Core::template fill<kChannels>(static_cast<T>(L::kPadding), border + i * kChannels);
    }
  }
  return border;
}

template <class L>
DUNNOCK_NOINLINE void gather_patches(uint32_t first_pixel) {
  constexpr uint32_t kWidth = L::X::kOutput;
  auto y = static_cast<int32_t>(first_pixel / kWidth);
  auto x = static_cast<int32_t>(first_pixel % kWidth);
  for (int32_t pixel = 0; pixel < L::kTile; ++pixel) {
    for (int32_t run = 0; run < L::kRuns; ++run) {
      L::Core::template place<L>(patch_run<L>(y, x, run), pixel, run);
    }
    if (++x == L::X::kOutput) {
      x = 0;
      ++y;
    }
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
  for (int32_t y = rows.first; y < rows.end; ++y) L::Core::template depthwise<L>(y);
  clamp_rows<L>(rows);
}

}  // namespace firmware
}  // namespace dunnock
