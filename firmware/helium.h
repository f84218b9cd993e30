// The core for processors with Helium, the M-profile Vector Extension, such as the Cortex-M55.
#pragma once

#if !defined(__ARM_FEATURE_MVE)
#error "This export needs Helium: build with -mcpu=cortex-m55 and -mfloat-abi=hard or softfp."
#endif

#include "helium_dense.h"
#include "helium_depthwise.h"
#include "helium_elementwise.h"
#include "portable.h"

namespace dunnock {
namespace firmware {

/// Scratch holds a tile's patches as they are, or a depthwise layer's cells.
struct Helium : Portable {
  template <int32_t kCount>
  static DUNNOCK_INLINE void copy(const int8_t* from, int8_t* to) {
    helium::copy<kCount>(from, to);
  }

  template <int32_t kCount>
  static DUNNOCK_INLINE void fill(int8_t value, int8_t* to) {
    helium::fill(value, to, kCount);
  }

  template <int32_t kCount>
  static DUNNOCK_INLINE void keep_greater(const int8_t* from, int8_t* to) {
    helium::keep_greater(from, to, kCount);
  }

  template <class L>
  static DUNNOCK_INLINE void clamp(int8_t* codes, int32_t count) {
    if (L::kLowest > -128 || L::kHighest < 127)
      helium::clamp(codes, count, L::kLowest, L::kHighest);
  }

  template <class L>
  static DUNNOCK_INLINE void pointwise(const int8_t* input, int8_t* output, int32_t pixels) {
    const int32_t in_tiles = pixels & -L::kTile;
    dot<L>(input, output, in_tiles);
    // An odd last pixel is paired with the one before it.
    if (L::X::kOutput % L::kTile != 0 && in_tiles != pixels) {
      const int32_t last = pixels - L::kTile;
      dot<L>(input + last * L::kInputChannels, output + last * L::kOutputChannels, L::kTile);
    }
  }

  template <class L>
  static DUNNOCK_INLINE void place(const int8_t* codes, int32_t pixel, int32_t run) {
    copy<L::kRunLength>(codes, patches<L>() + (pixel * L::kRuns + run) * L::kRunLength);
  }

  template <class L>
  static DUNNOCK_INLINE void multiply(int8_t* output) {
    dot<L>(patches<L>(), output, L::kTile);
  }

  template <class L>
  static DUNNOCK_INLINE void begin_depthwise() {
    helium::Depthwise<L>::begin();
  }

  template <class L>
  static DUNNOCK_INLINE void depthwise(int32_t y) {
    helium::Depthwise<L>::row(y);
  }

  template <class L>
  static DUNNOCK_INLINE void add(const int8_t* a, const int8_t* b, int8_t* output, int32_t count) {
    helium::blend<L::kShift>(a, b, output, count, L::kLeft, L::kRight, L::kOffset);
  }

  template <class L>
  static DUNNOCK_INLINE void sum_pixels(const int8_t* input, int32_t pixels, int32_t* sums) {
    for (int32_t channel = 0; channel < L::kChannels; channel += helium::kQuad) {
      helium::sum_quad(input + channel, L::kChannels - channel, L::kChannels, pixels,
                       sums + channel);
    }
  }

 private:
  template <class L>
  static DUNNOCK_INLINE int8_t* patches() {
    return as<int8_t>(L::Scratch::row(0));
  }

  template <class L>
  static DUNNOCK_INLINE void dot(const int8_t* input, int8_t* output, int32_t pixels) {
    using Shape =
        helium::DenseShape<L::kTile == 1 ? 1 : 2, L::kRuns * L::kRunLength, L::kOutputChannels,
                           L::kZeroPoint, L::kSharesMultiplier != 0, L::kIsAsymmetric != 0>;
    helium::dot_pixels<Shape>(input, L::packed(), output, input + pixels * Shape::kDepth);
  }
};

}  // namespace firmware
}  // namespace dunnock
