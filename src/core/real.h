#pragma once

namespace dunnock {

/// The real number (a * a_factor + b * b_factor) / divisor, kept unrounded. The result of every
/// rational operator has this form, which is what lets a tie be settled exactly.
struct Real {
  double a = 0;
  double a_factor = 1;
  double b = 0;
  double b_factor = 0;
  double divisor = 1;

  double rounded() const {
    return (b_factor == 0 ? a * a_factor : a * a_factor + b * b_factor) / divisor;
  }
};

/// The integer nearest to value / scale, with an exact tie going to the even one.
double nearest_step(const Real& value, float scale);

}  // namespace dunnock
