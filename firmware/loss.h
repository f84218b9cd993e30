// Losses and their gradients, in integers alone, so that no C library or compiler option can change
// them.
#pragma once

#include <stdint.h>

#include "training.h"

namespace dunnock {
namespace firmware {

constexpr int kLogBits = 16;
constexpr int kPowerBits = 24;
constexpr int kTargetBits = 8;
/// The bit length of the largest error.
constexpr int kErrorBits = 14;

/// 2^(-x / 2^kLogBits) with kPowerBits fraction bits, to about 1 part in 10^5.
inline uint32_t negative_power_of_two(uint32_t x) {
  const uint32_t whole = x >> kLogBits;
  if (whole > kPowerBits) return 0;
  // Horner's rule on the series of exp(-t), for t = ln 2 * the fraction.
  const uint64_t t = (x & ((1U << kLogBits) - 1)) * uint64_t{2977044472} >> kLogBits;
  uint32_t power = 1U << kPowerBits;
  for (uint32_t term = 7; term > 0; --term)
    power = (1U << kPowerBits) - static_cast<uint32_t>(power * t >> 32) / term;
  return power >> whole;
}

/// log2(x) with kLogBits fraction bits, for x > 0. Each squaring gives one more bit.
inline uint32_t logarithm_of_two(uint64_t x) {
  uint32_t logarithm = 30;
  for (; x >= 1U << 31; x >>= 1) ++logarithm;
  for (; x < 1U << 30; x <<= 1) --logarithm;
  for (int bit = 0; bit < kLogBits; ++bit) {
    x = x * x >> 30;
    logarithm = logarithm * 2 + static_cast<uint32_t>(x >> 31);
    if (x >> 31 != 0) x >>= 1;
  }
  return logarithm;
}

struct LossResult {
  uint64_t total;
  /// The errors are in units of 2^exponent.
  int32_t exponent;
};

/// Writes error_at(i) / 2^exponent for each i, and returns the exponent that fills kErrorBits.
template <class ErrorAt>
inline int32_t write_errors(const ErrorAt& error_at, uint32_t peak, int32_t count,
                            int16_t* errors) {
  const int32_t exponent = bit_length(peak) - kErrorBits;
  for (int32_t i = 0; i < count; ++i) {
    const int32_t error = error_at(i);
    errors[i] = static_cast<int16_t>(exponent > 0 ? ((error >> (exponent - 1)) + 1) >> 1
                                                  : error * (1 << -exponent));
  }
  return exponent;
}

/// Softmax and cross-entropy. `log_step` is the logits' scale times log2(e), with kLogBits fraction
/// bits. The total is in bits, with as many; the errors are probabilities with kPowerBits.
inline LossResult cross_entropy(const int8_t* logits, int32_t count, uint32_t log_step,
                                int32_t label, int16_t* errors) {
  int32_t largest = -128;
  for (int32_t i = 0; i < count; ++i) largest = logits[i] > largest ? logits[i] : largest;
  const auto depth = [&](int32_t i) {
    return static_cast<uint32_t>(largest - logits[i]) * log_step;
  };

  uint64_t total = 0;
  for (int32_t i = 0; i < count; ++i) total += negative_power_of_two(depth(i));
  if (total == 0) return {0, 0};
  const uint64_t inverse = (uint64_t{1} << (kPowerBits + 31)) / total;
  const auto error_at = [&](int32_t i) {
    const auto probability = static_cast<int32_t>(negative_power_of_two(depth(i)) * inverse >> 31);
    return i == label ? probability - (1 << kPowerBits) : probability;
  };
  const auto peak = static_cast<uint32_t>(-error_at(label));
  return {uint64_t{logarithm_of_two(total)} - (kPowerBits << kLogBits) + depth(label),
          write_errors(error_at, peak, count, errors)};
}

/// The sum of squared errors. target_at(i) is the code that output i should have, with kTargetBits
/// fraction bits, which the errors have too. A target counts up to 2,048 steps away.
template <class TargetAt>
inline LossResult squared_error(const int8_t* outputs, int32_t count, const TargetAt& target_at,
                                int16_t* errors) {
  const auto error_at = [&](int32_t i) {
    constexpr int32_t kFarthest = 2048 << kTargetBits;
    return outputs[i] * (1 << kTargetBits) - clamped<int32_t>(target_at(i), -kFarthest, kFarthest);
  };
  uint64_t total = 0;
  uint32_t peak = 0;
  for (int32_t i = 0; i < count; ++i) {
    const int32_t error = error_at(i);
    total += static_cast<uint64_t>(int64_t{error} * error);
    peak |= magnitude_bits(error);
  }
  return {total, errors == nullptr ? 0 : write_errors(error_at, peak, count, errors)};
}

/// An autoencoder's target for one code of its input.
struct Reconstruction {
  /// The input's scale over the output's, with 16 fraction bits.
  int32_t ratio;
  int32_t input_zero_point;
  int32_t output_zero_point;

  int32_t target(int8_t code) const {
    return static_cast<int32_t>((int64_t{code - input_zero_point} * ratio + 128) >> 8) +
           output_zero_point * (1 << kTargetBits);
  }
};

}  // namespace firmware
}  // namespace dunnock
