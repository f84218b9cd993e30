// The first half of turning an image channels last: [channel, y, x] becomes [y, channel, x]. After
// it each row of the image lies together, so later layers can write over the rows that they have
// read. This is the one kernel that works in its input's own place.
#pragma once

#include "layer.h"

namespace dunnock {
namespace firmware {

/// Moves lines of L::kWidth values along each cycle of the permutation, from L::starts().
template <class L>
DUNNOCK_INLINE void interleave_planes(Rows) {
  constexpr int32_t kWidth = L::kWidth;
  auto* lines = L::Output::row(0);
  DUNNOCK_KEEP_LOOP
  for (int32_t cycle = 0; cycle < L::kCycles; ++cycle) {
    const int32_t start = L::starts()[cycle];
    L::Core::template copy<kWidth>(lines + start * kWidth, L::Line::row(0));
    for (int32_t to = start;;) {
      const int32_t from = to % L::kChannels * L::kHeight + to / L::kChannels;
      L::Core::template copy<kWidth>(from == start ? L::Line::row(0) : lines + from * kWidth,
                                     lines + to * kWidth);
      if (from == start) break;
      to = from;
    }
  }
}

}  // namespace firmware
}  // namespace dunnock
