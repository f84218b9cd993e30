// Why a kernel fails. Each known fault is modelled, and compared with what the kernel gave.
#pragma once

#include <string>

#include "dunnock/kernel_check/trials.h"

namespace dunnock::kernel_check::detail {

/// The value of one unit of the integer sum behind each output, if the results are such sums. The
/// layout of the output is not known, so channels first and last are both tried.
inline std::vector<double> units_of(const Trial& trial) {
  const Quantized& last = trial.inputs[trial.inputs.size() > 1 ? 1 : 0];
  const double first = trial.inputs.size() > 1 ? trial.inputs[0].scale() : 1;
  const size_t count = trial.reals.size();
  const size_t channels = last.scales.size();
  for (const size_t run : {size_t{1}, std::max<size_t>(1, count / channels)}) {
    std::vector<double> units;
    for (size_t i = 0; i < count; ++i) {
      const double unit = first * last.scale(i / run % channels);
      if (!(std::abs(std::remainder(trial.reals[i] / unit, 1)) < 0.1)) break;
      units.push_back(unit);
    }
    if (units.size() == count) return units;
  }
  return {};
}

inline double round_half_up(double x) { return std::floor(x + 0.5); }

/// The multiplier cut to `bits` significant bits.
inline double shortened(double multiplier, int bits) {
  const int shift = bits - 1 - std::ilogb(multiplier);
  return std::ldexp(std::round(std::ldexp(multiplier, shift)), -shift);
}

/// A 31-bit multiplier whose product is rounded, and then a shift that rounds again.
inline double rounded_twice(double sum, double multiplier, double (*second)(double)) {
  const int shift = std::max(0, -1 - std::ilogb(multiplier));
  return second(
      std::ldexp(round_half_up(sum * std::ldexp(shortened(multiplier, 31), shift)), -shift));
}

struct Fault {
  std::string name;
  /// The codes that a kernel with this fault gives.
  std::function<std::vector<int8_t>(const Trial&)> codes;
};

/// `code` takes the real result in steps, and the output's zero point.
inline Fault output_fault(const char* name, double (*code)(double, double)) {
  return {name, [=](const Trial& trial) {
            std::vector<int8_t> codes(trial.reals.size());
            for (size_t i = 0; i < codes.size(); ++i) {
              codes[i] = saturate(code(trial.steps(i), trial.expected.zero_point));
            }
            return codes;
          }};
}

/// `steps` takes the integer sum and its multiplier.
inline Fault sum_fault(const char* name, double (*steps)(double, double)) {
  return {name, [=](const Trial& trial) {
            std::vector<int8_t> codes = trial.expected.codes;
            const std::vector<double> units = units_of(trial);
            for (size_t i = 0; i < units.size(); ++i) {
              const double sum = std::nearbyint(trial.reals[i] / units[i]);
              codes[i] = saturate(steps(sum, units[i] / trial.expected.scale()) +
                                  trial.expected.zero_point);
            }
            return codes;
          }};
}

/// `misread` changes an operand to what the kernel takes it for.
inline Fault input_fault(const char* name, const Function& function, void (*misread)(Quantized&)) {
  return {name, [=](const Trial& trial) {
            Inputs inputs = trial.inputs;
            std::for_each(inputs.begin(), inputs.end(), misread);
            Quantized output{{}, {}, trial.expected.scales, trial.expected.zero_point};
            for (const double real : function(dequantize(inputs)))
              append_code(output, real, output.scale());
            return output.codes;
          }};
}

inline std::vector<Fault> known_faults(const Function& function) {
  using std::nearbyint;
  return {
      output_fault("ties rounded away from zero",
                   [](double x, double z) { return std::round(x) + z; }),
      output_fault("ties rounded upward", [](double x, double z) { return round_half_up(x) + z; }),
      output_fault("adding the zero point before rounding",
                   [](double x, double z) { return nearbyint(x + z); }),
      output_fault("rounding down", [](double x, double z) { return std::floor(x) + z; }),
      output_fault("rounding toward zero", [](double x, double z) { return std::trunc(x) + z; }),
      output_fault("a missing output zero point", [](double x, double) { return nearbyint(x); }),
      output_fault("a lowest code of -127",
                   [](double x, double z) { return std::max(nearbyint(x) + z, -127.0); }),
      output_fault("an output that wraps instead of saturating",
                   [](double x, double z) {
                     return nearbyint(x) + z - 256 * std::floor((nearbyint(x) + z + 128) / 256);
                   }),
      sum_fault("double rounding",
                [](double sum, double m) {
                  return rounded_twice(sum, m, [](double x) { return std::round(x); });
                }),
      sum_fault("double rounding with ties upward",
                [](double sum, double m) { return rounded_twice(sum, m, round_half_up); }),
      sum_fault("a binary32 multiply",
                [](double sum, double m) -> double {
                  return nearbyint(static_cast<float>(sum) * static_cast<float>(m));
                }),
      sum_fault("a 15-bit multiplier",
                [](double sum, double m) { return round_half_up(sum * shortened(m, 15)); }),
      sum_fault(
          "a sum saturated to 16 bits",
          [](double sum, double m) { return nearbyint(std::clamp(sum, -32768.0, 32767.0) * m); }),
      sum_fault("a sum that wraps at 16 bits",
                [](double sum, double m) {
                  return nearbyint((sum - 65536 * std::floor((sum + 32768) / 65536)) * m);
                }),
      input_fault("a missing input zero point", function, [](Quantized& x) { x.zero_point = 0; }),
      input_fault("an input zero point of the wrong sign", function,
                  [](Quantized& x) { x.zero_point = -x.zero_point; }),
      input_fault("a missing bias", function,
                  [](Quantized& x) { x.sums.assign(x.sums.size(), 0); }),
      input_fault("the first channel's scale used for all", function,
                  [](Quantized& x) { x.scales.resize(1); })};
}

/// The fault that predicts the kernel's codes best, if it accounts for nearly all the mismatches.
inline std::string modelled_cause(const std::vector<Trial>& trials, const Function& function,
                                  size_t mismatches) {
  std::string cause;
  size_t fewest = mismatches / 10 + 1;
  for (const Fault& fault : known_faults(function)) {
    size_t unexplained = 0;
    for (size_t t = 0; t < trials.size() && unexplained < fewest; ++t) {
      const std::vector<int8_t> codes = fault.codes(trials[t]);
      for (size_t i = 0; i < codes.size(); ++i) unexplained += codes[i] != trials[t].actual[i];
    }
    if (unexplained >= fewest) continue;
    fewest = unexplained;
    cause = (unexplained == 0 ? "matches " : "mostly matches ") + fault.name;
  }
  return cause;
}

/// What the places and sizes of the mismatches suggest.
inline std::string patterned_cause(const std::vector<Trial>& trials,
                                   const std::vector<Operand>& operands) {
  const auto always = [&](auto&& holds) {
    return std::all_of(trials.begin(), trials.end(), [&](const Trial& trial) {
      return std::all_of(trial.wrong.begin(), trial.wrong.end(),
                         [&](size_t i) { return holds(trial, i); });
    });
  };
  if (always([](auto& t, size_t i) { return t.actual[i] == unwritten(t.expected.codes[i]); })) {
    return "these elements are never written: look at the loop's tail";
  }
  if (always([](auto& t, size_t i) { return std::abs(t.actual[i] - t.expected.codes[i]) == 1; })) {
    return "every error is one step: look at the rounding and the multiplier's precision";
  }
  const size_t count = trials[0].reals.size();
  for (const size_t row : {count, operands.back().channels}) {
    for (const size_t width : {64, 32, 16, 8, 4, 2}) {
      const size_t body = row - row % width;
      if (body == 0 || !always([&](auto&, size_t i) { return i % row >= body; })) continue;
      return "only the last " + std::to_string(row - body) + " of " + std::to_string(row) +
             " elements differ: look at the loop's tail";
    }
  }
  if (always([](auto& t, size_t) { return t.style != kFaint && t.style != kTies; })) {
    return "small codes pass: look for an intermediate that overflows or saturates";
  }
  if (always([](auto& t, size_t) { return t.inputs[0].zero_point != 0; })) {
    return "a zero point of 0 passes: look for padding with 0 instead of the zero point";
  }
  return "";
}

}  // namespace dunnock::kernel_check::detail
