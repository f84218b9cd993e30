#pragma once

#include <cstdint>
#include <vector>

#include "core/encoding.h"

namespace dunnock {

/// A rising step function from integer sums to codes.
struct Staircase {
  int32_t first_code;
  /// rises[i] is the least sum whose code exceeds first_code + i. Entries repeat where a step is
  /// more than one code high.
  std::vector<int64_t> rises;

  int32_t code(int64_t sum) const;
};

/// How one channel's integer sum becomes a code: the real result is (sum + bias) * unit / divisor.
/// The function is monotone, so any monotone formula that is right at rise - 1 and at rise for
/// every rise of its staircase, and at both ends, is right for every sum.
struct Requantization {
  double unit;
  int64_t divisor = 1;
  int64_t bias = 0;
  float output_scale;
  int32_t zero_point;
  CodeRange codes;
  /// No input gives a sum outside these.
  int64_t least_sum;
  int64_t greatest_sum;

  /// Codes for each unit of the sum, rounded to binary64.
  double multiplier() const { return unit / static_cast<double>(divisor) / output_scale; }
  int32_t code(int64_t sum) const;
  /// The function between least_sum and greatest_sum. It has no rise if the channel is constant.
  Staircase staircase() const;
};

}  // namespace dunnock
