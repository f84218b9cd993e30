#include "core/requantization.h"

#include <algorithm>
#include <cmath>

namespace dunnock {
namespace {

struct FixedPoint {
  explicit FixedPoint(double value)
      : whole(static_cast<int64_t>(std::floor(value))),
        fraction(static_cast<uint64_t>(std::min(value - std::floor(value), 1 - 0x1p-53) * 0x1p64)) {
  }

  void operator+=(const FixedPoint& other) {
    fraction += other.fraction;
    whole += other.whole + (fraction < other.fraction ? 1 : 0);
  }

  int64_t whole;
  uint64_t fraction;
};

}  // namespace

int32_t Staircase::code(int64_t sum) const {
  const auto passed = std::upper_bound(rises.begin(), rises.end(), sum) - rises.begin();
  return first_code + static_cast<int32_t>(passed);
}

int32_t Requantization::code(int64_t sum) const {
  const Real real{.a = static_cast<double>(sum + bias),
                  .a_factor = unit,
                  .divisor = static_cast<double>(divisor)};
  return static_cast<int32_t>(std::clamp<double>(nearest_step(real, output_scale) + zero_point,
                                                 codes.lowest, codes.highest));
}

Staircase Requantization::staircase() const {
  Staircase stairs{code(least_sum)};
  stairs.rises.resize(code(greatest_sum) - stairs.first_code);
  if (stairs.rises.empty()) return stairs;

  // Where the real result crosses each half code, as a whole sum and a 64-bit fraction.
  const double spacing = 1 / multiplier();
  const double first = (stairs.first_code - zero_point + 0.5) * spacing;
  FixedPoint crossing(first);
  const FixedPoint step(spacing);
  const double error = std::min(0.5, (std::abs(first) + 256 * spacing + 1) * 0x1p-48);
  const auto margin = static_cast<uint64_t>(std::ldexp(error, 64));
  int32_t from = stairs.first_code;
  for (int64_t& rise : stairs.rises) {
    rise = crossing.whole + 1 - bias;
    // Only a crossing within rounding error of a whole sum needs the exact arithmetic.
    if (crossing.fraction <= margin || ~crossing.fraction <= margin) [[unlikely]] {
      while (code(rise - 1) > from) --rise;
      while (code(rise) <= from) ++rise;
    }
    crossing += step;
    ++from;
  }
  return stairs;
}

}  // namespace dunnock
