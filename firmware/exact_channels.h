// A channel whose sums can tie has no fast formula. A core computes the layer all the same, and
// this then computes those few channels again, exactly. The input is still there, because a call
// never writes where it reads.
#pragma once

#include "layer.h"

namespace dunnock {
namespace firmware {

/// Beside the members that convolution.h lists, L has kCount channels() with their weights().
template <class L>
DUNNOCK_NOINLINE void convolve_exact_channels(Rows rows) {
  using X = typename L::X;
  constexpr int32_t kDepth = L::kInputChannels / L::kGroups;
  for (int32_t y = rows.first; y < rows.end; ++y) {
    for (int32_t x = 0; x < X::kOutput; ++x) {
      const int8_t* weights = L::weights();
      for (int32_t i = 0; i < L::kCount; ++i) {
        const int32_t channel = L::channels()[i];
        const int32_t first_input = channel / (L::kOutputChannels / L::kGroups) * kDepth;
        int32_t sum = 0;
        for (int32_t tap = 0; tap < L::Y::kSize * X::kSize; ++tap, weights += kDepth) {
          const int8_t* row = input_row<L>(y, tap / X::kSize);
          const int32_t column = X::position(x, tap % X::kSize);
          if ((L::Y::is_padded() && row == nullptr) || (X::is_padded() && !X::holds(column))) {
            for (int32_t k = 0; k < kDepth; ++k) sum += L::kPadding * weights[k];
            continue;
          }
          const int8_t* values = row + column * L::kInputChannels + first_input;
          DUNNOCK_UNROLL
          for (int32_t k = 0; k < kDepth; ++k) sum += values[k] * weights[k];
        }
        L::Output::row(y)[x * L::kOutputChannels + channel] = L::Finish::apply(i, sum);
      }
    }
  }
}

}  // namespace firmware
}  // namespace dunnock
