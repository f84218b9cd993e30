// The arithmetic of a training step, for the reference, the host and every device.
//
// A gradient is an int16 tensor in units of 2^(the loss's exponent + its own level). The loss fills
// its range afresh for each sample, and each level follows the peaks of the steps before, so no
// gradient has to exist whole. Sums of products are int32 and wrap, so their order does not matter.
#pragma once

#include <stdint.h>

#include "rescale.h"

namespace dunnock {
namespace firmware {

inline int32_t bit_length(uint32_t value) { return value == 0 ? 0 : 32 - __builtin_clz(value); }

/// Has the bit length of |value|, or one less for a negative power of two.
inline uint32_t magnitude_bits(int32_t value) {
  return static_cast<uint32_t>(value ^ (value >> 31));
}

/// A gradient passes a clamp only where the code lies strictly inside it.
inline bool passes_clamp(int32_t code, int32_t lowest, int32_t highest) {
  return code > lowest && code < highest;
}

// Gradients.

/// Turns the sums of one gradient into its elements, and notes how large they are. An element that
/// is masked is 0, and does not come here.
struct Narrowing {
  /// 1 to 30.
  int32_t shift;
  /// The parts of a gradient may be narrowed apart, and their peaks joined with |.
  uint32_t peak;

  int16_t operator()(int32_t sum, int16_t gain) {
    const auto high = static_cast<int32_t>(int64_t{sum} * gain >> 16);
    peak |= magnitude_bits(high);
    return static_cast<int16_t>(
        clamped<int32_t>((high + (1 << (shift - 1))) >> shift, -32768, 32767));
  }
};

/// How a gradient keeps within its range. Its drift is a byte of the trained state.
struct Ranging {
  /// The level of the elements over that of the sums, at a shift of 0.
  int32_t rise;
  int32_t first_level;
  /// The bit length to aim the peak at.
  int32_t peak_bits;

  int32_t shift(int32_t source_level, int8_t drift) const {
    return clamped<int32_t>(first_level + drift - source_level - rise, 1, 30);
  }
  int32_t level(int32_t source_level, int32_t shift) const { return source_level + rise + shift; }

  /// The level goes up at once, and down by half of the way.
  int8_t next_drift(int32_t level, const Narrowing& done, int8_t drift) const {
    if (done.peak == 0) return drift;
    const int32_t excess = bit_length(done.peak) - done.shift - peak_bits;
    const int32_t next = level + (excess > 0 ? excess : excess >> 1);
    return static_cast<int8_t>(clamped<int32_t>(next - first_level, -128, 127));
  }
};

constexpr int kJoinBits = 14;

/// Where branches meet, the sum is that of each gradient times this. `top_level` is the highest of
/// their levels, and the level of the source.
inline int32_t join_weight(int32_t level, int32_t top_level) {
  return top_level - level > kJoinBits ? 0 : 1 << (kJoinBits - (top_level - level));
}

// Updates.

/// mantissa * 2^exponent, with a mantissa of 15 bits.
struct Factor {
  int32_t mantissa;
  int32_t exponent;

  /// Reads the bits, so that no compiler option can change it. What is not positive and finite is
  /// 0.
  static Factor of(float value) {
    uint32_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    const auto biased = static_cast<int32_t>(bits >> 23);
    if (biased == 0 || biased >= 255) return {0, 0};
    return {static_cast<int32_t>((bits >> 9 & 0x3fff) | 0x4000), biased - 141};
  }
};

constexpr int kScalingBits = 40;

/// Quantization-aware scaling: 2^kScalingBits / gain^2, as a channel's gain is in proportion to the
/// scale of its weights. A channel that is nearly dead gets less than its due.
inline int32_t scaling_of(int16_t gain) {
  const uint32_t inverse = (1U << 25) / static_cast<uint32_t>(gain < 32 ? 32 : gain);
  return static_cast<int32_t>(uint64_t{inverse} * inverse >> 10);
}

/// How far one step moves a layer's weights, or its biases.
struct Pace {
  uint32_t mantissa;
  int32_t shift;
  int32_t limit;

  /// What one unit of a channel's sum adds to a delta, with 32 fraction bits.
  int32_t multiplier(int32_t scaling) const {
    const uint64_t size = uint64_t{mantissa} * static_cast<uint32_t>(scaling) >> shift;
    return size > static_cast<uint32_t>(limit) ? -limit : -static_cast<int32_t>(size);
  }
};

struct UpdateRule {
  Factor factor;
  /// The largest multiplier. Gradients fill their range, so this clips a step that is too large.
  int32_t limit;

  /// `exponent` is the loss's plus the level of the layer's gradient.
  Pace pace(Factor rate, int32_t exponent) const {
    return {static_cast<uint32_t>(factor.mantissa * rate.mantissa),
            clamped<int32_t>(-(factor.exponent + rate.exponent + exponent), 0, 63), limit};
  }
};

inline uint32_t scrambled(uint32_t bits) {
  bits = (bits ^ bits >> 16) * 0x85ebca6bU;
  bits = (bits ^ bits >> 13) * 0xc2b2ae35U;
  return bits ^ bits >> 16;
}

/// Rounding noise. For one delta it is uniform and independent from step to step; from one delta to
/// the next it costs an addition.
struct Noise {
  static constexpr uint32_t kStride = 0x9e3779b9U;

  uint32_t first;

  /// A tensor of deltas goes by its offset in the trained state.
  static Noise of(uint32_t seed, uint32_t step, uint32_t offset) {
    return {scrambled(scrambled(scrambled(seed) + step) + offset)};
  }
  uint32_t at(uint32_t index) const { return first + index * kStride; }
};

template <typename Delta>
inline Delta saturated(int32_t value) {
  constexpr int32_t kHighest = (1 << (8 * sizeof(Delta) - 1)) - 1;
  return static_cast<Delta>(clamped<int32_t>(value, -kHighest - 1, kHighest));
}

/// delta + sum * multiplier / 2^32, rounded stochastically.
template <typename Delta>
inline Delta updated(Delta delta, int32_t sum, int32_t multiplier, uint32_t noise) {
  return saturated<Delta>(delta + static_cast<int32_t>((int64_t{sum} * multiplier + noise) >> 32));
}

constexpr int kPendingBits = 14;
constexpr int32_t kPendingMultiplier = 1 << (32 - kPendingBits);

/// With gradient accumulation, each sample adds to what is pending for a delta.
inline int32_t accumulated(int32_t pending, int32_t sum, int32_t multiplier) {
  constexpr int kShift = 32 - kPendingBits;
  const int64_t change = (int64_t{sum} * multiplier + (1 << (kShift - 1))) >> kShift;
  return static_cast<int32_t>(clamped<int64_t>(pending + change, -(1 << 30), 1 << 30));
}

/// The last sample of a batch then moves it to the delta.
template <typename Delta>
inline Delta settled(Delta delta, int32_t pending, uint32_t noise) {
  return updated(delta, pending, kPendingMultiplier, noise);
}

/// An 8-bit delta is in eighths of a weight's step. A classifier's has 16 bits, in 256ths.
constexpr int fraction_bits(int delta_bytes) { return delta_bytes == 1 ? 3 : 8; }

template <typename Delta>
inline int8_t trained_weight(int8_t original, Delta delta) {
  constexpr int kBits = fraction_bits(sizeof(Delta));
  return saturated<int8_t>(original + ((delta + (1 << (kBits - 1))) >> kBits));
}

/// It cannot overflow: a channel whose bias is near the ends of int32 has a gain of 0.
inline int32_t trained_bias(int32_t original, int16_t delta, int32_t shift) {
  return original + delta * (1 << shift);
}

}  // namespace firmware
}  // namespace dunnock
