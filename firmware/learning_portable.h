// The inner loops of training for any core, in plain C++. Sums wrap.
#pragma once

#include "layer.h"
#include "learning_forms.h"

namespace dunnock {
namespace firmware {

/// Patches are int16 [step, lane, 4]. Within a step, their elements meet the weights 0, 2, 1 and 3,
/// the order in which the DSP extension widens bytes.
constexpr int32_t kPatchStep = 4 * kLanes;
constexpr int32_t partner_of(int32_t term) {
  return (term & ~3) | (term & 1) << 1 | (term & 2) >> 1;
}

/// A bit for each of up to eight codes, from the lowest bit.
DUNNOCK_INLINE uint8_t mask_of(const int8_t* codes, int32_t count, int32_t lowest,
                               int32_t highest) {
  uint32_t bits = 0;
  DUNNOCK_UNROLL
  for (int32_t i = count - 1; i >= 0; --i)
    bits = 2 * bits + (passes_clamp(codes[i], lowest, highest) ? 1 : 0);
  return static_cast<uint8_t>(bits);
}

struct PortableLearning {
  /// Fills one lane of patches with codes less their zero point.
  static DUNNOCK_INLINE void widen(const int8_t* codes, int32_t zero_point, int32_t steps,
                                   int16_t* lane) {
    for (; steps > 0; --steps, codes += 4, lane += kPatchStep) {
      DUNNOCK_UNROLL
      for (int32_t i = 0; i < 4; ++i)
        lane[partner_of(i)] = static_cast<int16_t>(codes[i] - zero_point);
    }
  }

  /// Each row of weights gives a sum for each lane, which is stored or, if kAdds, added.
  template <bool kAdds>
  static DUNNOCK_NOINLINE void multiply(const int16_t* patches, const int8_t* weights,
                                        int32_t* sums, int32_t steps, int32_t sum_stride,
                                        const int8_t* weights_end) {
    for (; weights != weights_end; sums += sum_stride) {
      int32_t totals[kLanes];
      DUNNOCK_UNROLL
      for (int32_t lane = 0; lane < kLanes; ++lane) totals[lane] = kAdds ? sums[lane] : 0;
      const int16_t* const end = patches + steps * kPatchStep;
      for (const int16_t* step = patches; step != end; step += kPatchStep, weights += 4) {
        DUNNOCK_UNROLL
        for (int32_t i = 0; i < 4; ++i) {
          DUNNOCK_UNROLL
          for (int32_t lane = 0; lane < kLanes; ++lane)
            totals[lane] = wrapping_add(totals[lane], step[4 * lane + i] * weights[partner_of(i)]);
        }
      }
      DUNNOCK_UNROLL
      for (int32_t lane = 0; lane < kLanes; ++lane) sums[lane] = totals[lane];
    }
  }

  // One tap of a depthwise layer, for some channels. A core may go on to the end of a step.

  static DUNNOCK_INLINE void add_tap(int32_t* sums, const int8_t* codes, const int8_t* weights,
                                     int32_t channels, int32_t zero_point) {
    for (int32_t i = 0; i < channels; ++i)
      sums[i] = wrapping_add(sums[i], (codes[i] - zero_point) * weights[i]);
  }

  static DUNNOCK_INLINE void add_tap(int32_t* sums, const int16_t* gradient, const int8_t* weights,
                                     int32_t channels) {
    for (int32_t i = 0; i < channels; ++i)
      sums[i] = wrapping_add(sums[i], gradient[i] * weights[i]);
  }

  static DUNNOCK_INLINE uint8_t mask_of_eight(const int8_t* codes, int32_t lowest,
                                              int32_t highest) {
    return mask_of(codes, 8, lowest, highest);
  }

  static DUNNOCK_INLINE int16_t narrow(Narrowing& narrowing, int32_t sum, int16_t gain) {
    return narrowing(sum, gain);
  }

  static DUNNOCK_INLINE int8_t saturate(int32_t code) { return saturated<int8_t>(code); }
};

}  // namespace firmware
}  // namespace dunnock
