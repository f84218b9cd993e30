// Epilogues. Each makes an output element of a value: apply(index, value), where the index picks
// among the layer's constants and is usually the channel.
#pragma once

#include "layer.h"
#include "rescale.h"

namespace dunnock {
namespace firmware {

template <class L>
DUNNOCK_INLINE int8_t within_range(int32_t code) {
  return static_cast<int8_t>(clamped<int32_t>(code, L::kLowest, L::kHighest));
}

struct Unchanged {
  template <typename T>
  static DUNNOCK_INLINE T apply(int32_t, T value) {
    return value;
  }
};

/// Any function of one byte, from tables of 256 entries.
template <class L>
struct LookedUp {
  static DUNNOCK_INLINE typename L::Output::Element apply(int32_t index, int32_t code) {
    return L::tables()[index * 256 + (code & 255)];
  }
};

/// By a Rescale or a WideRescale.
template <class L>
struct Rescaled {
  static DUNNOCK_INLINE int8_t apply(int32_t index, int32_t sum) {
    return within_range<L>(L::rescales()[index].steps(sum) + L::kZeroPoint);
  }
};

/// Where a channel's sums lie in a layer's list of the sums at which the code rises.
struct Stairs {
  int32_t first_code;
  int32_t first_rise;
  int32_t end_rise;
};

/// For the rare layer that no formula fits.
template <class L>
struct Searched {
  static DUNNOCK_NOINLINE int8_t apply(int32_t index, int32_t sum) {
    const Stairs& stairs = L::stairs()[index];
    int32_t low = stairs.first_rise;
    for (int32_t high = stairs.end_rise; low < high;) {
      const int32_t middle = (low + high) / 2;
      if (L::rises()[middle] <= sum) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return static_cast<int8_t>(stairs.first_code + low - stairs.first_rise);
  }
};

}  // namespace firmware
}  // namespace dunnock
