// Pools and reductions. A layer's Fold is one of Total, Greatest and Least.
#pragma once

#include "finish.h"

namespace dunnock {
namespace firmware {

template <typename T>
struct Total {
  using Sum = T;
  static constexpr T start() { return 0; }
  static constexpr T of(T a, T b) { return a + b; }
};

/// No value of the type is greater.
constexpr int32_t beyond_all(int32_t) { return 256; }
constexpr float beyond_all(float) { return __builtin_inff(); }

template <typename T>
struct Greatest {
  using Sum = T;
  static constexpr T start() { return -beyond_all(T()); }
  static constexpr T of(T a, T b) { return a < b ? b : a; }
};

template <typename T>
struct Least {
  using Sum = T;
  static constexpr T start() { return beyond_all(T()); }
  static constexpr T of(T a, T b) { return b < a ? b : a; }
};

/// L::kTile channels of the output pixel (y, x). The epilogue of a mean has an entry for each count
/// of taps inside the image, from L::kLeastCount up.
template <class L, typename T>
DUNNOCK_INLINE void pool_channels(int32_t y, int32_t x, int32_t first, T* output) {
  using X = typename L::X;
  typename L::Fold::Sum sums[unsigned{L::kTile}];
  DUNNOCK_UNROLL
  for (int32_t i = 0; i < L::kTile; ++i) sums[i] = L::Fold::start();
  int32_t count = 0;
  DUNNOCK_KEEP_LOOP
  for (int32_t tap_y = 0; tap_y < L::Y::kSize; ++tap_y) {
    const T* row = input_row<L>(y, tap_y);
    if (L::Y::is_padded() && row == nullptr) continue;
    DUNNOCK_KEEP_LOOP
    for (int32_t tap_x = 0; tap_x < X::kSize; ++tap_x) {
      const int32_t column = X::position(x, tap_x);
      if (X::is_padded() && !X::holds(column)) continue;
      const T* values = row + column * L::kInputChannels + first;
      DUNNOCK_UNROLL
      for (int32_t i = 0; i < L::kTile; ++i) sums[i] = L::Fold::of(sums[i], values[i]);
      ++count;
    }
  }
  const int32_t entry = L::kLeastCount == 0 ? 0 : count - L::kLeastCount;
  DUNNOCK_UNROLL
  for (int32_t i = 0; i < L::kTile; ++i)
    output[first + i] = static_cast<T>(L::Finish::apply(entry, sums[i]));
}

template <class L>
DUNNOCK_INLINE void pool(Rows rows) {
  constexpr int32_t kChannels = L::kOutputChannels;
  DUNNOCK_KEEP_LOOP
  for (int32_t y = rows.first; y < rows.end; ++y) {
    DUNNOCK_KEEP_LOOP
    for (int32_t x = 0; x < L::X::kOutput; ++x) {
      DUNNOCK_KEEP_LOOP
      for (int32_t first = 0; first < kChannels; first = next_tile(first, L::kTile, kChannels)) {
        pool_channels<L>(y, x, first, L::Output::row(y) + x * kChannels);
      }
    }
  }
}

/// An int8 max pool. It compares whole pixels, which cores can do several codes at a time.
template <class L>
DUNNOCK_INLINE void pool_greatest_codes(Rows rows) {
  using X = typename L::X;
  constexpr int32_t kChannels = L::kOutputChannels;
  constexpr int32_t kRowLength = X::kOutput * kChannels;
  for (int32_t y = rows.first; y < rows.end; ++y) {
    int8_t* output = L::Output::row(y);
    L::Core::template fill<kRowLength>(int8_t{INT8_MIN}, output);
    for (int32_t tap_y = 0; tap_y < L::Y::kSize; ++tap_y) {
      const int8_t* row = input_row<L>(y, tap_y);
      if (L::Y::is_padded() && row == nullptr) continue;
      for (int32_t tap_x = 0; tap_x < X::kSize; ++tap_x) {
        for (int32_t x = 0; x < X::kOutput; ++x) {
          const int32_t column = X::position(x, tap_x);
          if (X::is_padded() && !X::holds(column)) continue;
          L::Core::template keep_greater<kChannels>(row + column * kChannels,
                                                    output + x * kChannels);
        }
      }
    }
    for (int32_t i = 0; i < kRowLength; ++i) output[i] = L::Finish::apply(0, output[i]);
  }
}

/// The mean or the sum of each channel over a whole int8 image.
template <class L>
DUNNOCK_INLINE void pool_globally(Rows) {
  int32_t* sums = L::Sums::row(0);
  for (int32_t channel = 0; channel < L::kChannels; ++channel) sums[channel] = 0;
  L::Core::template sum_pixels<L>(L::Input::row(0), L::kPixels, sums);
  for (int32_t channel = 0; channel < L::kChannels; ++channel) {
    L::Output::row(0)[channel] = L::Finish::apply(0, sums[channel]);
  }
}

/// The end of a walk that makes one output of all that the walk L::Inner reaches.
template <class L>
struct Reduced {
  template <typename T, typename Left, typename Right>
  static DUNNOCK_INLINE void walk(T* output, const Left* left, const Right* right) {
    auto sum = L::Fold::start();
    L::Inner::walk(&sum, left, right);
    *output = static_cast<T>(L::Finish::apply(0, sum));
  }
};

/// The end of L::Inner, for a reduction.
template <class L>
struct Folded {
  template <typename Sum, typename T>
  static DUNNOCK_INLINE void walk(Sum* sum, const T* value, const T*) {
    *sum = L::Fold::of(*sum, *value);
  }
};

/// The end of L::Inner, for a product of matrices.
template <class L>
struct ProductAdded {
  template <typename Sum, typename T>
  static DUNNOCK_INLINE void walk(Sum* sum, const T* left, const T* right) {
    *sum += (*left - L::kLeftZeroPoint) * (*right - L::kRightZeroPoint);
  }
};

}  // namespace firmware
}  // namespace dunnock
