#include "mcu/rescale.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace dunnock::mcu {
namespace {

/// The nearest constant is right for nearly all channels, and one close to it for the rest.
constexpr std::array kNudges = {0, 1, -1, 2, -2, 3, -3, 4, -4};
/// Of the steps from a zero point to any code.
constexpr double kMostSteps = 256;

/// (sum + bias) * slope, in real numbers.
struct Line {
  int64_t bias;
  double slope;
};

class Channel {
 public:
  explicit Channel(const Requantization& requantization)
      : exact_(requantization), stairs_(requantization.staircase()) {}

  Line own_line() const { return {exact_.bias, exact_.multiplier()}; }

  /// A channel with one rise or none may have a bias or a slope that no formula holds. Many other
  /// lines give the same codes.
  std::vector<Line> lines() const {
    std::vector<Line> lines{own_line()};
    if (stairs_.rises.size() > 1) return lines;
    const bool rises = !stairs_.rises.empty();
    const int64_t anchor = rises ? stairs_.rises[0] : (exact_.least_sum + exact_.greatest_sum) / 2;
    const int64_t reach = std::max(anchor - exact_.least_sum, exact_.greatest_sum - anchor);
    const double slope = (rises ? 0.98 : 0.49) / static_cast<double>(reach + 8);
    const double steps = stairs_.first_code - exact_.zero_point + (rises ? 0.5 : 0);
    for (const int nudge : kNudges) {
      lines.push_back({std::llround(steps / slope) - anchor + nudge, slope});
    }
    return lines;
  }

  /// A formula is monotone while sum + bias does not overflow, so this proves it for every sum.
  template <typename Formula>
  bool is_given_by(const Formula& formula) const {
    const auto is_right = [&](int64_t sum, int32_t code) {
      return code == std::clamp(formula.steps(static_cast<int32_t>(sum)) + exact_.zero_point,
                                exact_.codes.lowest, exact_.codes.highest);
    };
    int32_t code = stairs_.first_code;
    if (!is_right(exact_.least_sum, code)) return false;
    for (auto rise = stairs_.rises.begin(); rise != stairs_.rises.end();) {
      const int64_t sum = *rise;
      if (!is_right(sum - 1, code)) return false;
      for (; rise != stairs_.rises.end() && *rise == sum; ++rise) ++code;
      if (!is_right(sum, code)) return false;
    }
    return is_right(exact_.greatest_sum, code);
  }

  /// Whether (sum + bias) * 2^left_shift stays within 32 bits.
  bool holds(int64_t bias, int left_shift = 0) const {
    return std::in_range<int32_t>(bias) &&
           std::in_range<int32_t>((exact_.least_sum + bias) << left_shift) &&
           std::in_range<int32_t>((exact_.greatest_sum + bias) << left_shift);
  }

 private:
  Requantization exact_;
  Staircase stairs_;
};

/// slope = multiplier / 2^shift, with as many bits in the multiplier as there is room for.
struct Fraction {
  int32_t multiplier;
  int32_t shift;
};

std::optional<Fraction> fraction_near(double slope, int nudge, int least_shift,
                                      int greatest_shift) {
  int exponent = 0;
  std::frexp(slope * (1 + 0x1p-27), &exponent);
  const int shift = std::min(31 - exponent, greatest_shift);
  if (shift < least_shift) return std::nullopt;
  const int64_t multiplier = std::max<int64_t>(0, std::llround(std::ldexp(slope, shift)) + nudge);
  return Fraction{static_cast<int32_t>(multiplier), shift};
}

std::optional<firmware::Rescale> fast_formula(const Channel& channel, Line line, int nudge) {
  using firmware::Rescale;
  const std::optional<Fraction> fraction =
      fraction_near(line.slope, nudge, 32 + Rescale::kLeastShift, 32 + Rescale::kGreatestShift);
  if (!fraction || !channel.holds(line.bias, std::max(0, 33 - fraction->shift)))
    return std::nullopt;
  const Rescale rescale{static_cast<int32_t>(line.bias), fraction->multiplier,
                        fraction->shift - 32};
  return channel.is_given_by(rescale) ? std::optional(rescale) : std::nullopt;
}

std::optional<firmware::WideRescale> wide_formula(const Channel& channel, Line line, int nudge) {
  const std::optional<Fraction> fraction = fraction_near(line.slope, nudge, 1, 60);
  if (!fraction || !channel.holds(line.bias)) return std::nullopt;
  // At a tie, the product is off by up to the sum times the multiplier's own error.
  const double error = std::abs(std::ldexp(line.slope, fraction->shift) - fraction->multiplier);
  for (const double slack : {0.0, std::ceil(error * kMostSteps / line.slope)}) {
    if (slack >= std::ldexp(1, std::min(fraction->shift - 1, 31))) continue;
    const firmware::WideRescale rescale{static_cast<int32_t>(line.bias), fraction->multiplier,
                                        fraction->shift, static_cast<int32_t>(slack)};
    if (channel.is_given_by(rescale)) return rescale;
  }
  return std::nullopt;
}

template <typename Formula>
std::optional<Formula> first_fit(const Channel& channel,
                                 std::optional<Formula> (*formula)(const Channel&, Line, int)) {
  for (const Line& line : channel.lines()) {
    for (const int nudge : kNudges) {
      if (const std::optional<Formula> fit = formula(channel, line, nudge)) return fit;
    }
  }
  return std::nullopt;
}

/// What `fit` gives for each channel, or nothing.
template <typename Formula, typename Fit>
std::optional<std::vector<Formula>> fit_all(std::span<const Requantization> channels, Fit&& fit) {
  std::vector<Formula> formulas;
  for (const Requantization& channel : channels) {
    const std::optional<Formula> formula = fit(Channel(channel));
    if (!formula) return std::nullopt;
    formulas.push_back(*formula);
  }
  return formulas;
}

/// Whether holds(a, b, code) for every pair of codes and its result.
template <typename Holds>
bool for_all_pairs(const AddProblem& problem, Holds&& holds) {
  auto code = problem.table.begin();
  for (int32_t a = -128; a < 128; ++a) {
    for (int32_t b = -128; b < 128; ++b) {
      if (!holds(a, b, *code++)) return false;
    }
  }
  return true;
}

/// Each pair bounds the offset, unless its result is clamped.
std::optional<int64_t> offset_for(const AddProblem& problem, int64_t left, int64_t right,
                                  int shift) {
  const int64_t one = int64_t{1} << shift;
  int64_t most = INT32_MAX - 128 * (std::abs(left) + std::abs(right));
  int64_t least = -most;
  const bool exists = for_all_pairs(problem, [&](int32_t a, int32_t b, int32_t code) {
    const int64_t floor = code * one - a * left - b * right;
    if (code > problem.codes.lowest) least = std::max(least, floor);
    if (code < problem.codes.highest) most = std::min(most, floor + one - 1);
    return least <= most;
  });
  return exists ? std::optional(least) : std::nullopt;
}

}  // namespace

std::optional<firmware::Rescale> fit_rescale(const Requantization& channel) {
  return first_fit(Channel(channel), fast_formula);
}

std::optional<std::vector<firmware::Rescale>> fit_rescales(
    std::span<const Requantization> channels) {
  const auto differ = [](const Requantization& a, const Requantization& b) {
    return a.multiplier() != b.multiplier();
  };
  if (std::ranges::adjacent_find(channels, differ) == channels.end()) {
    for (const int nudge : kNudges) {
      auto shared = fit_all<firmware::Rescale>(channels, [&](const Channel& channel) {
        return fast_formula(channel, channel.own_line(), nudge);
      });
      if (shared) return shared;
    }
  }
  return fit_all<firmware::Rescale>(
      channels, [](const Channel& channel) { return first_fit(channel, fast_formula); });
}

std::optional<std::vector<firmware::WideRescale>> fit_wide_rescales(
    std::span<const Requantization> channels) {
  return fit_all<firmware::WideRescale>(
      channels, [](const Channel& channel) { return first_fit(channel, wide_formula); });
}

std::optional<firmware::Blend> fit_blend(const AddProblem& problem) {
  const double at_zero = problem.zero_point - problem.left_zero_point * problem.left_steps -
                         problem.right_zero_point * problem.right_steps;
  const double reach =
      128 * (std::abs(problem.left_steps) + std::abs(problem.right_steps)) + std::abs(at_zero) + 2;
  const int shift = 30 - std::ilogb(reach);
  if (shift < 1) return std::nullopt;
  for (const int left_nudge : kNudges) {
    for (const int right_nudge : kNudges) {
      const int64_t left = std::llround(std::ldexp(problem.left_steps, shift)) + left_nudge;
      const int64_t right = std::llround(std::ldexp(problem.right_steps, shift)) + right_nudge;
      const std::optional<int64_t> offset = offset_for(problem, left, right, shift);
      if (!offset) continue;
      const firmware::Blend blend{static_cast<int32_t>(left), static_cast<int32_t>(right),
                                  static_cast<int32_t>(*offset), shift};
      const bool is_exact = for_all_pairs(problem, [&](int32_t a, int32_t b, int32_t code) {
        return code == std::clamp(blend.code(a, b), problem.codes.lowest, problem.codes.highest);
      });
      if (is_exact) return blend;
    }
  }
  return std::nullopt;
}

std::optional<firmware::WideBlend> fit_wide_blend(const AddProblem& problem) {
  // 46 bits are within a double's error, and each of 510 steps adds at most a half to the sum's.
  const int shift =
      45 - std::ilogb(std::max(std::abs(problem.left_steps), std::abs(problem.right_steps)));
  if (shift < 16 || shift > 61) return std::nullopt;
  for (const int32_t slack : {0, 512}) {
    const firmware::WideBlend blend{std::llround(std::ldexp(problem.left_steps, shift)),
                                    std::llround(std::ldexp(problem.right_steps, shift)), shift,
                                    slack};
    const bool is_exact = for_all_pairs(problem, [&](int32_t a, int32_t b, int32_t code) {
      const int32_t steps = blend.steps(a - problem.left_zero_point, b - problem.right_zero_point);
      return code ==
             std::clamp(steps + problem.zero_point, problem.codes.lowest, problem.codes.highest);
    });
    if (is_exact) return blend;
  }
  return std::nullopt;
}

}  // namespace dunnock::mcu
