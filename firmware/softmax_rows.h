#pragma once

#include "finish.h"
#include "softmax.h"

namespace dunnock {
namespace firmware {

/// The end of a walk that stands at the first of L::kCount codes, L::kStride apart.
template <class L>
struct SoftmaxRow {
  static DUNNOCK_INLINE void walk(int8_t* output, const int8_t* input, const int8_t*) {
    softmax(*L::table(), input, output, L::kCount, L::kStride);
    if (L::kLowest == INT8_MIN && L::kHighest == INT8_MAX) return;
    for (int32_t i = 0; i < L::kCount; ++i) {
      output[i * L::kStride] = within_range<L>(output[i * L::kStride]);
    }
  }
};

}  // namespace firmware
}  // namespace dunnock
