// Functions of two int8 codes, for the end of a walk.
#pragma once

#include "finish.h"

namespace dunnock {
namespace firmware {

template <class L>
struct Blended {
  static DUNNOCK_INLINE int8_t of(int32_t a, int32_t b) {
    return within_range<L>(Blend{L::kLeft, L::kRight, L::kOffset, L::kShift}.code(a, b));
  }
};

template <class L>
struct WidelyBlended {
  static DUNNOCK_INLINE int8_t of(int32_t a, int32_t b) {
    const WideBlend blend{L::factors()[0], L::factors()[1], L::kShift, L::kSlack};
    return within_range<L>(blend.steps(a - L::kLeftZeroPoint, b - L::kRightZeroPoint) +
                           L::kZeroPoint);
  }
};

template <class L>
struct Multiplied {
  static DUNNOCK_INLINE int8_t of(int32_t a, int32_t b) {
    return L::Finish::apply(0, (a - L::kLeftZeroPoint) * (b - L::kRightZeroPoint));
  }
};

/// Requantizing keeps the order of values, so each input is looked up by itself.
template <class L>
struct Compared {
  static DUNNOCK_INLINE int8_t of(int32_t a, int32_t b) {
    return static_cast<int8_t>(L::Fold::of(LookedUp<L>::apply(0, a), LookedUp<L>::apply(1, b)));
  }
};

/// The second input says which table.
template <class L>
struct Tabled {
  static DUNNOCK_INLINE int8_t of(int32_t a, int32_t b) {
    return LookedUp<L>::apply(b + L::kTableOffset, a);
  }
};

/// The sum of two tensors of one shape.
template <class L>
DUNNOCK_INLINE void add(Rows rows) {
  int8_t* output = L::Output::row(rows.first);
  const int32_t count = rows.count() * L::kRowLength;
  L::Core::template add<L>(L::Left::row(rows.first), L::Right::row(rows.first), output, count);
  L::Core::template clamp<L>(output, count);
}

}  // namespace firmware
}  // namespace dunnock
