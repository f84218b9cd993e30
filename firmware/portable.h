// The inner loops for any core, in plain C++. Other cores replace those that they do better, and
// leave to this one the layers that they cannot run at all.
//
// Its convolutions sum in L::Sum and end in L::Finish. Their weights are [outputs, taps, inputs of
// a group] or, if depthwise, [taps, channels].
#pragma once

#include "pairs.h"

namespace dunnock {
namespace firmware {

/// Weights that stand for themselves.
template <class L>
struct PlainWeights {
  static DUNNOCK_INLINE typename L::Sum at(int32_t index, int32_t) { return L::weights()[index]; }
};

template <class L>
struct WeightsWithZeroPoints {
  static DUNNOCK_INLINE int32_t at(int32_t index, int32_t channel) {
    return L::weights()[index] - L::weight_zero_points()[channel];
  }
};

struct Portable {
  template <int32_t kCount, typename T>
  static DUNNOCK_INLINE void copy(const T* from, T* to) {
    for (int32_t i = 0; i < kCount; ++i) to[i] = from[i];
  }

  template <int32_t kCount, typename T>
  static DUNNOCK_INLINE void fill(T value, T* to) {
    for (int32_t i = 0; i < kCount; ++i) to[i] = value;
  }

  template <int32_t kCount>
  static DUNNOCK_INLINE void keep_greater(const int8_t* from, int8_t* to) {
    for (int32_t i = 0; i < kCount; ++i) to[i] = to[i] < from[i] ? from[i] : to[i];
  }

  /// L::Finish has done it.
  template <class L, typename T>
  static DUNNOCK_INLINE void clamp(T*, int32_t) {}

  template <class L, typename T>
  static DUNNOCK_INLINE void place(const T* values, int32_t pixel, int32_t run) {
    copy<L::kRunLength>(values,
                        as<T>(L::Scratch::row(0)) + (pixel * L::kRuns + run) * L::kRunLength);
  }

  template <class L, typename T>
  static DUNNOCK_INLINE void multiply(T* output) {
    multiply_patches<L>(as<T>(L::Scratch::row(0)), output);
  }

  template <class L, typename T>
  static DUNNOCK_INLINE void pointwise(const T* input, T* output, int32_t pixels) {
    for (int32_t pixel = 0; pixel < pixels; pixel = next_tile(pixel, L::kTile, pixels)) {
      multiply_patches<L>(input + pixel * L::kInputChannels, output + pixel * L::kOutputChannels);
    }
  }

  /// Scratch holds where each tap of one window lies, and then a pixel of padding.
  template <class L>
  static DUNNOCK_INLINE void begin_depthwise() {
    using T = typename L::Input::Element;
    fill<L::kInputChannels>(static_cast<T>(L::kPadding), padding<L>());
  }

  template <class L>
  static DUNNOCK_INLINE void depthwise(int32_t y) {
    constexpr int32_t kChannels = L::kOutputChannels;
    DUNNOCK_KEEP_LOOP
    for (int32_t x = 0; x < L::X::kOutput; ++x) {
      find_taps<L>(y, x);
      DUNNOCK_KEEP_LOOP
      for (int32_t first = 0; first < kChannels; first = next_tile(first, L::kTile, kChannels)) {
        sum_taps<L>(first, L::Output::row(y) + x * kChannels + first);
      }
    }
  }

  template <class L>
  static DUNNOCK_INLINE void add(const int8_t* a, const int8_t* b, int8_t* output, int32_t count) {
    for (int32_t i = 0; i < count; ++i) output[i] = Blended<L>::of(a[i], b[i]);
  }

  template <class L>
  static DUNNOCK_INLINE void sum_pixels(const int8_t* input, int32_t pixels, int32_t* sums) {
    for (int32_t channel = 0; channel < L::kChannels; ++channel) {
      int32_t sum = sums[channel];
      DUNNOCK_UNROLL
      for (int32_t pixel = 0; pixel < pixels; ++pixel) sum += input[pixel * L::kChannels + channel];
      sums[channel] = sum;
    }
  }

 private:
  template <class L, typename T = typename L::Input::Element>
  static DUNNOCK_INLINE T* padding() {
    return as<T>(as<int32_t>(L::Scratch::row(0)) + L::Y::kSize * L::X::kSize);
  }

  /// As distances from the padding, which have one size on any machine.
  template <class L>
  static DUNNOCK_INLINE void find_taps(int32_t y, int32_t x) {
    int32_t* tap = as<int32_t>(L::Scratch::row(0));
    DUNNOCK_KEEP_LOOP
    for (int32_t tap_y = 0; tap_y < L::Y::kSize; ++tap_y) {
      const auto* row = input_row<L>(y, tap_y);
      DUNNOCK_UNROLL
      for (int32_t tap_x = 0; tap_x < L::X::kSize; ++tap_x) {
        const int32_t column = L::X::position(x, tap_x);
        const bool is_inside = row != nullptr && L::X::holds(column);
        *tap++ =
            is_inside ? static_cast<int32_t>(row + column * L::kInputChannels - padding<L>()) : 0;
      }
    }
  }

  template <class L, typename T>
  static DUNNOCK_INLINE void sum_taps(int32_t first, T* output) {
    typename L::Sum sums[unsigned{L::kTile}];
    DUNNOCK_UNROLL
    for (int32_t i = 0; i < L::kTile; ++i) sums[i] = 0;
    DUNNOCK_KEEP_LOOP
    for (int32_t tap = 0; tap < L::Y::kSize * L::X::kSize; ++tap) {
      const T* values = padding<L>() + as<int32_t>(L::Scratch::row(0))[tap] + first;
      DUNNOCK_UNROLL
      for (int32_t i = 0; i < L::kTile; ++i) {
        sums[i] += values[i] * L::Weights::at(tap * L::kOutputChannels + first + i, first + i);
      }
    }
    DUNNOCK_UNROLL
    for (int32_t i = 0; i < L::kTile; ++i) output[i] = L::Finish::apply(first + i, sums[i]);
  }

  /// Keeps GCC from making all loads first, and running out of registers.
  static DUNNOCK_INLINE void settle(int32_t& sum) { __asm__ volatile("" : "+r"(sum)); }
  static DUNNOCK_INLINE void settle(float&) {}

  template <class L, int32_t kCount, typename T, typename Sums>
  static DUNNOCK_INLINE void add_products(const T* values, int32_t weight, int32_t first,
                                          Sums& sums) {
    constexpr int32_t kPatch = L::kRuns * L::kRunLength;
    DUNNOCK_UNROLL
    for (int32_t i = 0; i < kCount; ++i) {
      DUNNOCK_UNROLL
      for (int32_t pixel = 0; pixel < L::kTile; ++pixel) {
        DUNNOCK_UNROLL
        for (int32_t channel = 0; channel < L::kChannelsAtOnce; ++channel) {
          sums[channel][pixel] +=
              values[pixel * kPatch + i] *
              L::Weights::at(weight + channel * kPatch / L::kGroups + i, first + channel);
          settle(sums[channel][pixel]);
        }
      }
    }
  }

  /// L::kTile pixels, by L::kChannelsAtOnce channels of one group.
  template <class L, typename T>
  static DUNNOCK_INLINE void multiply_block(const T* patches, int32_t first, T* output) {
    constexpr int32_t kPatch = L::kRuns * L::kRunLength;
    constexpr int32_t kDepth = kPatch / L::kGroups;
    // Without groups a patch is one piece. With them, each tap has a piece for each group.
    constexpr int32_t kPiece = L::kGroups == 1 ? kPatch : L::kInputChannels / L::kGroups;
    const int32_t group = L::kGroups == 1 ? 0 : first / (L::kOutputChannels / L::kGroups);
    typename L::Sum sums[unsigned{L::kChannelsAtOnce}][unsigned{L::kTile}];
    DUNNOCK_UNROLL
    for (int32_t channel = 0; channel < L::kChannelsAtOnce; ++channel) {
      DUNNOCK_UNROLL
      for (int32_t pixel = 0; pixel < L::kTile; ++pixel) sums[channel][pixel] = 0;
    }
    DUNNOCK_KEEP_LOOP
    for (int32_t start = 0; start < kDepth; start += kPiece) {
      const T* piece = patches + start * L::kGroups + group * kPiece;
      // In fours by hand, as GCC unrolls only whole loops at -Os.
      DUNNOCK_KEEP_LOOP
      for (int32_t i = 0; i < kPiece / 4 * 4; i += 4) {
        add_products<L, 4>(piece + i, first * kDepth + start + i, first, sums);
      }
      constexpr int32_t kDone = kPiece / 4 * 4;
      add_products<L, kPiece % 4>(piece + kDone, first * kDepth + start + kDone, first, sums);
    }
    DUNNOCK_UNROLL
    for (int32_t channel = 0; channel < L::kChannelsAtOnce; ++channel) {
      DUNNOCK_UNROLL
      for (int32_t pixel = 0; pixel < L::kTile; ++pixel) {
        output[pixel * L::kOutputChannels + first + channel] =
            L::Finish::apply(first + channel, sums[channel][pixel]);
      }
    }
  }

  template <class L, typename T>
  static DUNNOCK_NOINLINE void multiply_patches(const T* __restrict patches, T* __restrict output) {
    DUNNOCK_KEEP_LOOP
    for (int32_t first = 0; first < L::kOutputChannels; first += L::kChannelsAtOnce) {
      multiply_block<L>(patches, first, output);
    }
  }
};

}  // namespace firmware
}  // namespace dunnock
