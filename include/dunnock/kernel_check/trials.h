// The operands of a kernel under test, and the trials that are drawn for it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <random>
#include <vector>

namespace dunnock::kernel_check {

/// One input of the operator.
struct Operand {
  enum Kind { kActivation, kWeights, kBias };
  Kind kind;
  size_t size;
  /// Each channel is a run of size / channels elements with a scale of its own.
  size_t channels;
  double min;
  double max;
};

/// int8 with one scale and a zero point. Values are drawn from within [min, max].
inline Operand activation(size_t size, double min = -4, double max = 4) {
  return {Operand::kActivation, size, 1, min, max};
}
/// Symmetric int8 with a scale for each channel. Give 1 channel for a single scale.
inline Operand weights(size_t channels, size_t size_of_channel) {
  return {Operand::kWeights, channels * size_of_channel, channels, -1, 1};
}
/// int32 in units of the first operand's scale times the second's. It comes third.
inline Operand bias(size_t channels) { return {Operand::kBias, channels, channels, -1, 1}; }

/// real = scale * (code - zero_point).
struct Quantized {
  /// Empty for a bias.
  std::vector<int8_t> codes;
  /// Only for a bias.
  std::vector<int32_t> sums;
  /// Those of activations and weights are float values. A bias has their exact products.
  std::vector<double> scales;
  int32_t zero_point = 0;

  size_t size() const { return codes.size() + sums.size(); }
  double scale(size_t channel = 0) const { return scales[scales.size() > 1 ? channel : 0]; }
};

using Reals = std::vector<std::vector<double>>;
using Inputs = std::vector<Quantized>;

struct Options {
  uint64_t seed = 0;
  /// Trials go on until this many outputs are checked, or 64 million inputs are drawn.
  size_t values = 200'000;
  /// For a kernel that cannot requantize: the output and all activations share one encoding.
  bool same_encoding = false;
  /// For a kernel whose output has a fixed encoding. A scale of 0 is found from the data.
  float output_scale = 0;
  int32_t output_zero_point = 0;
};

namespace detail {

using Function = std::function<std::vector<double>(const Reals&)>;

/// Each kind of trial brings out another kind of fault.
enum Style { kOrdinary, kFaint, kTies, kEnds, kSaturating, kSymmetric, kStyleCount };

/// real / scale. What lies within binary64's rounding errors of a tie is that tie.
inline double steps_of(double real, double scale) {
  const double steps = real / scale;
  const double tie = std::floor(steps) + 0.5;
  return std::abs(steps - tie) < 0x1p-36 ? tie : steps;
}

struct Trial {
  Style style;
  Inputs inputs;
  std::vector<double> reals;
  Quantized expected;
  std::vector<int8_t> actual;
  /// The elements in which the kernel is wrong.
  std::vector<size_t> wrong;

  double steps(size_t i) const { return steps_of(reals[i], expected.scale()); }
};

inline int8_t saturate(double code) {
  return static_cast<int8_t>(code > -128 ? std::min(code, 127.0) : -128);
}

/// What the output holds before the kernel runs. It is never the right code, nor next to it.
inline int8_t unwritten(int8_t expected) { return static_cast<int8_t>(expected ^ 0x55); }

inline double usable_scale(double scale, Style style) {
  if (!std::isnormal(static_cast<float>(scale))) return 1;
  return style == kTies ? std::ldexp(1, std::ilogb(scale) + 1) : static_cast<float>(scale);
}

/// The scale and zero point that span [min, max] and 0, with no codes yet.
inline Quantized spanning(double min, double max, Style style) {
  min = std::min(min, 0.0);
  max = std::max(max, 0.0);
  if (style == kSymmetric) return {{}, {}, {usable_scale(std::max(-min, max) / 127, style)}, 0};
  const double scale = usable_scale((max - min) / 255, style);
  return {{}, {}, {scale}, saturate(std::nearbyint(-128 - min / scale))};
}

inline void append_code(Quantized& to, double real, double scale) {
  to.codes.push_back(saturate(std::nearbyint(steps_of(real, scale)) + to.zero_point));
}

class Generator {
 public:
  Generator(uint64_t seed, bool same_encoding) : engine_(seed), same_encoding_(same_encoding) {}

  Inputs draw(const std::vector<Operand>& operands, Style style) {
    Inputs inputs;
    for (const Operand& operand : operands) {
      inputs.push_back(operand.kind == Operand::kActivation ? activation(operand, inputs, style)
                       : operand.kind == Operand::kWeights  ? weights(operand, style)
                                                            : bias(operand, inputs, style));
    }
    return inputs;
  }

 private:
  // The standard distributions differ between libraries.
  double uniform(double min, double max) {
    return min + (max - min) * static_cast<double>(engine_() >> 11) * 0x1p-53;
  }

  /// Small codes make small sums and so a large multiplier, under which rounding faults are common.
  double value(double min, double max, Style style, double share_at_max) {
    if (style == kEnds) return uniform(0, 1) < share_at_max ? max : min;
    const double centre = std::clamp(0.0, min, max);
    return centre + (uniform(min, max) - centre) / (style == kFaint || style == kTies ? 16 : 1);
  }

  Quantized activation(const Operand& operand, const Inputs& earlier, Style style) {
    const double slack = 0.4 * (operand.max - operand.min);
    const double min = operand.min + uniform(0, slack);
    const double max = operand.max - uniform(0, slack);
    Quantized result = spanning(min, max, style);
    if (same_encoding_ && !earlier.empty())
      result = {{}, {}, earlier[0].scales, earlier[0].zero_point};
    const double share_at_max = uniform(-0.3, 1.3);
    for (size_t i = 0; i < operand.size; ++i) {
      append_code(result, value(min, max, style, share_at_max), result.scale());
    }
    return result;
  }

  Quantized weights(const Operand& operand, Style style) {
    Quantized result;
    for (size_t channel = 0; channel < operand.channels; ++channel) {
      const double reach = uniform(0.25, 1);
      const double share_at_max = uniform(-0.3, 1.3);
      result.scales.push_back(usable_scale(reach / 127, style));
      for (size_t i = 0; i < operand.size / operand.channels; ++i) {
        append_code(result, value(-reach, reach, style, share_at_max), result.scales.back());
      }
    }
    return result;
  }

  Quantized bias(const Operand& operand, const Inputs& earlier, Style style) {
    const double reach = style == kFaint || style == kTies ? 50 : 10'000;
    Quantized result;
    for (size_t channel = 0; channel < operand.size; ++channel) {
      result.scales.push_back(earlier[0].scale() * earlier[1].scale(channel));
      result.sums.push_back(static_cast<int32_t>(uniform(-reach, reach)));
    }
    return result;
  }

  std::mt19937_64 engine_;
  bool same_encoding_;
};

inline Reals dequantize(const Inputs& inputs) {
  Reals reals;
  for (const Quantized& input : inputs) {
    std::vector<double>& values = reals.emplace_back(input.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const double steps = input.sums.empty() ? input.codes[i] - input.zero_point : input.sums[i];
      values[i] = steps * input.scale(i / (values.size() / input.scales.size()));
    }
  }
  return reals;
}

inline Trial make_trial(Inputs inputs, Style style, const Function& function,
                        const Options& options) {
  Trial trial{style, std::move(inputs), {}, {}, {}, {}};
  trial.reals = function(dequantize(trial.inputs));
  double min = 0;
  double max = 0;
  for (const double real : trial.reals) {
    if (!std::isfinite(real)) continue;
    min = std::min(min, real);
    max = std::max(max, real);
  }
  // Ties need an output step that is coarser than the steps of the real result.
  const double share = style == kSaturating ? 0.5 : style == kTies ? 24 : 1;
  trial.expected = spanning(min * share, max * share, style);
  if (options.same_encoding)
    trial.expected = {{}, {}, trial.inputs[0].scales, trial.inputs[0].zero_point};
  if (options.output_scale > 0)
    trial.expected = {{}, {}, {options.output_scale}, options.output_zero_point};
  for (const double real : trial.reals) append_code(trial.expected, real, trial.expected.scale());
  return trial;
}

}  // namespace detail
}  // namespace dunnock::kernel_check
