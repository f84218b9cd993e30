// Pools and reductions. A layer's Fold is one of Total, Greatest and Least.
#pragma once

#include "finish.h"
#include "window.h"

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

/// The epilogue of a mean has an entry for each count from L::kLeastCount up.
template <class L>
struct PoolTaps : L::Fold {
  using Sum = typename L::Fold::Sum;

  static DUNNOCK_INLINE Sum add(Sum sum, Sum value, int32_t, int32_t) {
    return L::Fold::of(sum, value);
  }
  static DUNNOCK_INLINE Sum pad(Sum sum, int32_t, int32_t) { return sum; }
  static DUNNOCK_INLINE int32_t index(int32_t, int32_t count) {
    return L::kLeastCount == 0 ? 0 : count - L::kLeastCount;
  }
};

template <class L>
DUNNOCK_INLINE void pool(Rows rows) {
  for (int32_t y = rows.first; y < rows.end; ++y) slide_window<L, PoolTaps<L>>(y);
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
