// Windows that keep channels apart: pools, and the portable core's depthwise convolution.
#pragma once

#include "layer.h"

namespace dunnock {
namespace firmware {

/// One output row, L::kTile channels at a time. Taps has a type Sum and these functions:
///   start()                       the sum of nothing
///   add(sum, value, tap, channel) and pad(sum, tap, channel), which give the next sum
///   index(channel, count)         for L::Finish, from the count of taps outside the padding
template <class L, class Taps>
DUNNOCK_INLINE void slide_window(int32_t y) {
  using X = typename L::X;
  constexpr int32_t kChannels = L::kOutputChannels;
  auto* output = L::Output::row(y);
  for (int32_t x = 0; x < X::kOutput; ++x, output += kChannels) {
    for (int32_t first = 0; first < kChannels; first = next_tile(first, L::kTile, kChannels)) {
      typename Taps::Sum sums[unsigned{L::kTile}];
      DUNNOCK_UNROLL
      for (int32_t i = 0; i < L::kTile; ++i) sums[i] = Taps::start();
      int32_t count = 0;
      for (int32_t tap_y = 0; tap_y < L::Y::kSize; ++tap_y) {
        const auto* row = input_row<L>(y, tap_y);
        for (int32_t tap_x = 0; tap_x < X::kSize; ++tap_x) {
          const int32_t tap = tap_y * X::kSize + tap_x;
          const int32_t column = X::position(x, tap_x);
          if ((L::Y::is_padded() && row == nullptr) || (X::is_padded() && !X::holds(column))) {
            DUNNOCK_UNROLL
            for (int32_t i = 0; i < L::kTile; ++i) sums[i] = Taps::pad(sums[i], tap, first + i);
            continue;
          }
          const auto* values = row + column * kChannels + first;
          DUNNOCK_UNROLL
          for (int32_t i = 0; i < L::kTile; ++i) {
            sums[i] = Taps::add(sums[i], values[i], tap, first + i);
          }
          ++count;
        }
      }
      DUNNOCK_UNROLL
      for (int32_t i = 0; i < L::kTile; ++i) {
        output[first + i] = static_cast<typename L::Output::Element>(L::Finish::apply(Taps::index(first + i, count), sums[i]));
      }
    }
  }
}

}  // namespace firmware
}  // namespace dunnock
