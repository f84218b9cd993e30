#include "core/requantization.h"

#include <algorithm>
#include <cmath>

namespace dunnock {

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
  const double sums_per_code = 1 / multiplier();
  for (int32_t i = 0; i < std::ssize(stairs.rises); ++i) {
    const int32_t from = stairs.first_code + i;
    const double crossing = (from - zero_point + 0.5) * sums_per_code;
    const int64_t nearest = static_cast<int64_t>(crossing + std::copysign(0.5, crossing));
    const double past = crossing - static_cast<double>(nearest);
    // Only a crossing within rounding error of a whole sum needs the exact arithmetic.
    const bool has_risen =
        std::abs(past) > std::abs(crossing) * 0x1p-48 ? past < 0 : code(nearest - bias) > from;
    stairs.rises[i] = nearest - bias + (has_risen ? 0 : 1);
  }
  return stairs;
}

}  // namespace dunnock
