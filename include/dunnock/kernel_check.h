// Tests an int8 kernel of your own against its float function, code for code.
//
// It needs C++17 and nothing to link, and works in any test framework:
//
//   const auto result = dunnock::kernel_check::run(operands, float_function, kernel);
//   EXPECT_TRUE(result.passed()) << result.message;
//
// Each trial draws float inputs, finds their scales, quantizes and dequantizes them, applies the
// float function, finds the output's scale and quantizes the result. The kernel gets the same codes
// and scales, and must give the same output codes.
#pragma once

#include <numeric>
#include <string>
#include <type_traits>

#include "dunnock/kernel_check/causes.h"
#include "dunnock/kernel_check/trials.h"

namespace dunnock::kernel_check {

/// Fills output.codes, which has the right size, for the output's scale and zero point.
using Kernel = std::function<void(const Inputs& inputs, Quantized& output)>;

struct Result {
  size_t values_checked = 0;
  size_t mismatches = 0;
  /// Values that a binary32 function left too near a tie to decide. Either neighbour passed.
  size_t undecided = 0;
  /// Such as "matches double rounding". Empty if none is known.
  std::string cause;
  /// The count, the first mismatch, the seed and the cause.
  std::string message;

  bool passed() const { return values_checked > 0 && mismatches == 0; }
};

namespace detail {

/// Null if the operands describe an operator.
inline const char* flaw_of(const std::vector<Operand>& operands) {
  if (operands.empty()) return "there is no operand";
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].size == 0) return "an operand is empty";
    if (operands[i].kind != Operand::kBias) continue;
    if (i != 2) return "a bias must be the third operand";
    if (operands[1].channels != 1 && operands[1].channels != operands[i].size) {
      return "the bias and the weights have different numbers of channels";
    }
  }
  return nullptr;
}

/// Runs the kernel and notes where it is wrong. `precision` is that of the float function.
inline void judge(Trial& trial, const Kernel& kernel, double precision, Result& result) {
  Quantized output = trial.expected;
  std::transform(output.codes.begin(), output.codes.end(), output.codes.begin(), unwritten);
  kernel(trial.inputs, output);
  trial.actual = std::move(output.codes);
  trial.actual.resize(trial.reals.size());
  for (size_t i = 0; i < trial.actual.size(); ++i) {
    if (trial.actual[i] == trial.expected.codes[i]) continue;
    const double tie =
        (trial.actual[i] + trial.expected.codes[i]) / 2.0 - trial.expected.zero_point;
    const double distance = std::abs(trial.steps(i) - tie);
    const bool is_true_tie = distance == 0 && trial.style == kTies;
    if (std::abs(trial.actual[i] - trial.expected.codes[i]) == 1 && !is_true_tie &&
        distance < 256 * precision) {
      ++result.undecided;
    } else {
      trial.wrong.push_back(i);
    }
  }
  result.values_checked += trial.actual.size();
  result.mismatches += trial.wrong.size();
}

inline Result run(const std::vector<Operand>& operands, const Function& function, double precision,
                  const Kernel& kernel, const Options& options) {
  using std::to_string;
  if (const char* flaw = flaw_of(operands)) return {0, 0, 0, "", flaw};
  // The trials are kept for finding a cause, so their size is bounded.
  const size_t most_trials =
      64'000'000 /
      std::accumulate(operands.begin(), operands.end(), size_t{0},
                      [](size_t sum, const Operand& operand) { return sum + operand.size; });
  Result result;
  Generator generator(options.seed, options.same_encoding);
  std::vector<Trial> trials;
  while (trials.size() < 4 * kStyleCount ||
         (result.values_checked < options.values && trials.size() < most_trials)) {
    const auto style = static_cast<Style>(trials.size() % kStyleCount);
    trials.push_back(make_trial(generator.draw(operands, style), style, function, options));
    if (trials.back().reals.empty()) return {0, 0, 0, "", "the float function gave no values"};
    judge(trials.back(), kernel, precision, result);
  }
  result.message =
      to_string(result.mismatches) + " of " + to_string(result.values_checked) + " values differ";
  if (result.passed()) return result;

  const auto first =
      std::find_if(trials.begin(), trials.end(), [](auto& t) { return !t.wrong.empty(); });
  const size_t i = first->wrong[0];
  result.message += "; first at element " + to_string(i) + " of trial " +
                    to_string(first - trials.begin()) + " (seed " + to_string(options.seed) +
                    "): expected " + to_string(first->expected.codes[i]) + " (" +
                    to_string(first->steps(i)) + " steps from the zero point), got " +
                    to_string(first->actual[i]);
  result.cause = modelled_cause(trials, function, result.mismatches);
  if (result.cause.empty()) result.cause = patterned_cause(trials, operands);
  if (!result.cause.empty()) result.message += "; " + result.cause;
  return result;
}

}  // namespace detail

/// `function` takes Reals, one vector for each operand, and returns a vector of double or float.
/// Compute in double if you can: with float, results near a tie cannot be decided.
template <typename FloatFunction>
Result run(const std::vector<Operand>& operands, FloatFunction function, const Kernel& kernel,
           const Options& options = {}) {
  using Number = typename std::invoke_result_t<FloatFunction, const Reals&>::value_type;
  const detail::Function widened = [&](const Reals& inputs) {
    const auto results = function(inputs);
    return std::vector<double>(results.begin(), results.end());
  };
  return detail::run(operands, widened, std::is_same_v<Number, float> ? 0x1p-19 : 0, kernel,
                     options);
}

}  // namespace dunnock::kernel_check
