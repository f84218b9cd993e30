// The integer formulas that turn a sum into a code. The compiler chooses their constants, and
// proves with these very functions that each gives the exact result for every sum that can occur.
// They give steps from the output's zero point, before any clamp.
#pragma once

#include <stdint.h>

namespace dunnock {
namespace firmware {

/// Only the total has to fit, so the parts of a sum may wrap.
inline int32_t wrapping_add(int32_t a, int32_t b) {
  return static_cast<int32_t>(static_cast<uint32_t>(a) + static_cast<uint32_t>(b));
}

template <typename T>
inline T clamped(T value, T lowest, T highest) {
  return value < lowest ? lowest : value > highest ? highest : value;
}

/// (sum + bias) * multiplier / 2^(32 + shift), rounded half up. A shift below 1 is rare, and is
/// made before the product.
struct Rescale {
  static constexpr int32_t kLeastShift = -7;
  /// It leaves room to add the zero point before the shift.
  static constexpr int32_t kGreatestShift = 21;

  int32_t bias;
  int32_t multiplier;
  int32_t shift;

  /// Inlined even at -Os, as it runs for every output.
  __attribute__((always_inline)) int32_t steps(int32_t sum) const {
    const int32_t total = wrapping_add(sum, bias);
    const int32_t halves =
        shift > 0 ? high_word(total) >> (shift - 1)
                  : high_word(static_cast<int32_t>(static_cast<uint32_t>(total) << (1 - shift)));
    return (halves + 1) >> 1;
  }

  int32_t high_word(int32_t factor) const {
    return static_cast<int32_t>(int64_t{factor} * multiplier >> 32);
  }
};

/// value / 2^shift, rounded. A value within `slack` of a tie counts as one, and goes to even.
inline int32_t rounded_to_even(int64_t value, int32_t shift, int32_t slack) {
  value += int64_t{1} << (shift - 1);
  int64_t steps = (value + slack) >> shift;
  if ((steps & 1) != 0) steps = (value - slack - 1) >> shift;
  return static_cast<int32_t>(clamped<int64_t>(steps, -256, 256));
}

/// (sum + bias) * multiplier / 2^shift, for sums that can tie and for large multipliers.
struct WideRescale {
  int32_t bias;
  int32_t multiplier;
  int32_t shift;
  int32_t slack;

  int32_t steps(int32_t sum) const {
    return rounded_to_even(int64_t{wrapping_add(sum, bias)} * multiplier, shift, slack);
  }
};

/// The sum of two codes. Unlike the others it gives a code, as `offset` holds the zero points.
struct Blend {
  int32_t left;
  int32_t right;
  int32_t offset;
  int32_t shift;

  int32_t code(int32_t a, int32_t b) const { return (a * left + b * right + offset) >> shift; }
};

/// The same for sums that can tie, from the steps of both inputs.
struct WideBlend {
  int64_t left;
  int64_t right;
  int32_t shift;
  int32_t slack;

  int32_t steps(int32_t a, int32_t b) const {
    return rounded_to_even(a * left + b * right, shift, slack);
  }
};

}  // namespace firmware
}  // namespace dunnock
