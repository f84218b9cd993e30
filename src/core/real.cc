#include "core/real.h"

#include <array>
#include <cmath>

namespace dunnock {
namespace {

/// A sum of products with no rounding: a list of doubles that do not overlap, smallest first.
class ExactSum {
 public:
  void add_product(double a, double b) {
    const double product = a * b;
    add(std::fma(a, b, -product));
    add(product);
  }

  int sign() const {
    for (int i = count_; i-- > 0;) {
      if (parts_[i] != 0) return parts_[i] > 0 ? 1 : -1;
    }
    return 0;
  }

 private:
  void add(double carry) {
    for (int i = 0; i < count_; ++i) {
      const double sum = carry + parts_[i];
      const double taken = sum - carry;
      parts_[i] = (carry - (sum - taken)) + (parts_[i] - taken);
      carry = sum;
    }
    parts_[count_++] = carry;
  }

  std::array<double, 6> parts_{};
  int count_ = 0;
};

}  // namespace

double nearest_step(const Real& value, float scale) {
  const double steps = value.rounded() / scale;
  if (!(std::abs(steps) < 0x1p32)) return steps;

  const double below = std::floor(steps);
  const double tie = below + 0.5;
  const double magnitude = std::abs(value.a * value.a_factor) + std::abs(value.b * value.b_factor);
  if (std::abs(steps - tie) * std::abs(value.divisor * scale) > magnitude * 0x1p-48) {
    return steps > tie ? below + 1 : below;
  }

  ExactSum excess;
  excess.add_product(value.a, value.a_factor);
  excess.add_product(value.b, value.b_factor);
  excess.add_product(-tie * value.divisor, scale);
  const int side = value.divisor > 0 ? excess.sign() : -excess.sign();
  if (side == 0) return std::fmod(below, 2) == 0 ? below : below + 1;
  return side > 0 ? below + 1 : below;
}

}  // namespace dunnock
