#pragma once

#include "finish.h"

namespace dunnock {
namespace firmware {

/// The end of a walk that stands at the first of L::kCount values, L::kStride apart. It gives the
/// index of the first largest or smallest.
template <class L>
struct ArgExtreme {
  template <typename T>
  static DUNNOCK_INLINE void walk(int32_t* output, const T* input, const T*) {
    int32_t best = 0;
    DUNNOCK_KEEP_LOOP
    for (int32_t i = 1; i < L::kCount; ++i) {
      const T held = input[best * L::kStride];
      const T value = input[i * L::kStride];
      if (L::kTakesLargest != 0 ? value > held : value < held) best = i;
    }
    *output = best;
  }
};

}  // namespace firmware
}  // namespace dunnock
