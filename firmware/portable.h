// The inner loops for any core, in plain C++. Other cores replace those that they do better, and
// leave to this one the layers that they cannot run at all.
//
// Its convolutions sum in L::Sum and end in L::Finish. Their weights are [outputs, taps, inputs of
// a group] or, if depthwise, [taps, channels].
#pragma once

#include "pairs.h"
#include "window.h"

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

  template <class L>
  static DUNNOCK_INLINE void begin_depthwise() {}

  template <class L>
  static DUNNOCK_INLINE void depthwise(int32_t y) {
    slide_window<L, DepthwiseTaps<L>>(y);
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
  template <class L>
  struct DepthwiseTaps {
    using Sum = typename L::Sum;

    static constexpr Sum start() { return 0; }
    static DUNNOCK_INLINE Sum add(Sum sum, Sum value, int32_t tap, int32_t channel) {
      return sum + value * L::Weights::at(tap * L::kOutputChannels + channel, channel);
    }
    static DUNNOCK_INLINE Sum pad(Sum sum, int32_t tap, int32_t channel) {
      return L::kPadding == 0 ? sum : add(sum, L::kPadding, tap, channel);
    }
    static constexpr int32_t index(int32_t channel, int32_t) { return channel; }
  };

  template <class L, typename T>
  static DUNNOCK_NOINLINE void multiply_patches(const T* patches, T* output) {
    constexpr int32_t kPatch = L::kRuns * L::kRunLength;
    // Without groups a patch is one piece. With them, each tap has a piece for each group.
    constexpr int32_t kPiece = L::kGroups == 1 ? kPatch : L::kInputChannels / L::kGroups;
    int32_t weight = 0;
    for (int32_t channel = 0; channel < L::kOutputChannels; ++channel) {
      const int32_t group = L::kGroups == 1 ? 0 : channel / (L::kOutputChannels / L::kGroups);
      typename L::Sum sums[unsigned{L::kTile}];
      DUNNOCK_UNROLL
      for (int32_t pixel = 0; pixel < L::kTile; ++pixel) sums[pixel] = 0;
      for (int32_t start = 0; start < kPatch; start += kPiece * L::kGroups, weight += kPiece) {
        const T* piece = patches + start + group * kPiece;
        DUNNOCK_UNROLL
        for (int32_t i = 0; i < kPiece; ++i) {
          const auto factor = L::Weights::at(weight + i, channel);
          DUNNOCK_UNROLL
          for (int32_t pixel = 0; pixel < L::kTile; ++pixel) {
            sums[pixel] += piece[pixel * kPatch + i] * factor;
          }
        }
      }
      DUNNOCK_UNROLL
      for (int32_t pixel = 0; pixel < L::kTile; ++pixel) {
        output[pixel * L::kOutputChannels + channel] = L::Finish::apply(channel, sums[pixel]);
      }
    }
  }
};

}  // namespace firmware
}  // namespace dunnock
