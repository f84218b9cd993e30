#include "dunnock/kernel_check.h"

#include <gtest/gtest.h>

#include "core/encoding.h"

namespace dunnock::kernel_check {
namespace {

// A convolution over one axis, with a window of 3 and a padding of 1, channels last.
constexpr int kLength = 6;
constexpr int kDepth = 8;
constexpr int kChannels = 11;

const std::vector<Operand> kConvOperands = {activation(kLength * kDepth),
                                            weights(kChannels, 3 * kDepth), bias(kChannels)};

template <typename Number>
std::vector<Number> conv_in_float(const Reals& operands) {
  std::vector<Number> output;
  for (int cell = 0; cell < kLength * kChannels; ++cell) {
    const int channel = cell % kChannels;
    auto sum = static_cast<Number>(operands[2][channel]);
    for (int tap = 0; tap < 3 * kDepth; ++tap) {
      const int at = (cell / kChannels - 1) * kDepth + tap;
      if (at < 0 || at >= kLength * kDepth) continue;
      sum += static_cast<Number>(operands[0][at]) *
             static_cast<Number>(operands[1][channel * 3 * kDepth + tap]);
    }
    output.push_back(sum);
  }
  return output;
}

/// Right as it stands. A test spoils one part.
struct ConvKernel {
  std::function<double(double sum, double multiplier, int zero_point)> round;
  std::function<int(int)> pair = [](int sum) { return sum; };
  int input_zero_factor = 1;
  int padding_factor = 1;
  int bias_factor = 1;
  int scale_stride = 1;
  int written_channels = kChannels;
  int whole_channels = kChannels;
  bool saturates = true;

  int sum_of(const Inputs& in, int cell) const {
    const int channel = cell % kChannels;
    const auto product = [&](int tap) {
      const int at = (cell / kChannels - 1) * kDepth + tap;
      const int step = at >= 0 && at < kLength * kDepth
                           ? in[0].codes[at] - in[0].zero_point * input_zero_factor
                           : in[0].zero_point * (padding_factor - 1);
      return step * in[1].codes[channel * 3 * kDepth + tap];
    };
    int sum = in[2].sums[channel] * bias_factor;
    for (int tap = channel < whole_channels ? 0 : 2; tap < 3 * kDepth; tap += 2) {
      sum += pair(product(tap) + product(tap + 1));
    }
    return sum;
  }

  void operator()(const Inputs& in, Quantized& output) const {
    const Encoding encoding = Encoding::int8(static_cast<float>(output.scale()), output.zero_point);
    for (int cell = 0; cell < kLength * kChannels; ++cell) {
      if (cell % kChannels >= written_channels) continue;
      const double sum = sum_of(in, cell);
      const double unit = in[2].scale(cell % kChannels * scale_stride);
      const double code =
          round ? round(sum, unit / output.scale(), output.zero_point) : encoding.code({sum, unit});
      output.codes[cell] =
          static_cast<int8_t>(static_cast<int>(saturates ? std::clamp(code, -128.0, 127.0) : code));
    }
  }
};

std::string cause_of(const ConvKernel& kernel, size_t values = 20'000) {
  const Result result = run(kConvOperands, conv_in_float<double>, kernel, {.values = values});
  EXPECT_FALSE(result.passed());
  return result.cause;
}

TEST(KernelCheck, AgreesWithDunnocksOwnArithmetic) {
  const Result result = run(kConvOperands, conv_in_float<double>, ConvKernel{});
  EXPECT_TRUE(result.passed()) << result.message;
  EXPECT_GE(result.values_checked, Options{}.values);
  EXPECT_EQ(result.undecided, 0);
}

TEST(KernelCheck, DoesNotBlameTheKernelForABinary32Function) {
  const Result result = run(kConvOperands, conv_in_float<float>, ConvKernel{}, {.values = 600'000});
  EXPECT_TRUE(result.passed()) << result.message;
  const ConvKernel ties_away{
      .round = [](double sum, double m, int z) { return std::round(sum * m) + z; }};
  EXPECT_FALSE(run(kConvOperands, conv_in_float<float>, ties_away, {.values = 20'000}).passed());
}

TEST(KernelCheck, NamesRoundingFaults) {
  using std::nearbyint;
  EXPECT_EQ(cause_of({[](double sum, double m, int z) { return std::round(sum * m) + z; }}),
            "matches ties rounded away from zero");
  EXPECT_EQ(cause_of({[](double sum, double m, int z) { return std::floor(sum * m + 0.5) + z; }}),
            "matches ties rounded upward");
  EXPECT_EQ(cause_of({[](double sum, double m, int z) { return nearbyint(sum * m + z); }}),
            "matches adding the zero point before rounding");
  EXPECT_EQ(cause_of({[](double sum, double m, int z) { return std::trunc(sum * m) + z; }}),
            "matches rounding toward zero");
  EXPECT_EQ(cause_of({[](double sum, double m, int z) { return nearbyint(sum * m * 1.0001) + z; }}),
            "every error is one step: look at the rounding and the multiplier's precision");
}

TEST(KernelCheck, NamesMisreadOperands) {
  EXPECT_EQ(cause_of({.input_zero_factor = 0}), "matches a missing input zero point");
  EXPECT_EQ(cause_of({.input_zero_factor = -1}), "matches an input zero point of the wrong sign");
  EXPECT_EQ(cause_of({.bias_factor = 0}), "matches a missing bias");
  EXPECT_EQ(cause_of({.scale_stride = 0}), "matches the first channel's scale used for all");
  EXPECT_EQ(cause_of({[](double sum, double m, int) { return std::nearbyint(sum * m); }}),
            "matches a missing output zero point");
  EXPECT_EQ(cause_of({.padding_factor = 0}),
            "a zero point of 0 passes: look for padding with 0 instead of the zero point");
}

TEST(KernelCheck, NamesOverflows) {
  EXPECT_EQ(
      cause_of({.round = [](double sum, double m, int z) { return std::nearbyint(sum * m) + z; },
                .saturates = false}),
      "matches an output that wraps instead of saturating");
  EXPECT_EQ(cause_of({[](double sum, double m, int z) {
              return std::nearbyint(std::clamp(sum, -32768.0, 32767.0) * m) + z;
            }}),
            "matches a sum saturated to 16 bits");
  EXPECT_EQ(cause_of({.pair = [](int sum) { return std::clamp(sum, -32768, 32767); }}),
            "small codes pass: look for an intermediate that overflows or saturates");
}

TEST(KernelCheck, NamesWrongTails) {
  EXPECT_EQ(cause_of({.written_channels = 8}),
            "these elements are never written: look at the loop's tail");
  EXPECT_EQ(cause_of({.whole_channels = 8}),
            "only the last 3 of 11 elements differ: look at the loop's tail");
}

TEST(KernelCheck, FindsTheTiesOfAMeanWhateverTheFunctionsRoundingErrors) {
  const auto mean = [](const Reals& in) {
    std::vector<double> output(10);
    for (size_t i = 0; i < 60; ++i) output[i / 6] += in[0][i] / 6;
    return output;
  };
  const auto result_with = [&](double (*round)(double)) {
    const Kernel kernel = [&](const Inputs& in, Quantized& output) {
      for (size_t i = 0; i < 10; ++i) {
        int sum = -6 * in[0].zero_point;
        for (size_t k = 0; k < 6; ++k) sum += in[0].codes[6 * i + k];
        output.codes[i] = static_cast<int8_t>(round(sum / 6.0) + output.zero_point);
      }
    };
    return run({activation(60)}, mean, kernel, {.values = 5000, .same_encoding = true});
  };
  EXPECT_TRUE(result_with([](double x) { return std::nearbyint(x); }).passed());
  EXPECT_EQ(result_with([](double x) { return std::round(x); }).cause,
            "matches ties rounded away from zero");
}

TEST(KernelCheck, TakesAFixedOutputEncoding) {
  const auto tanh = [](const Reals& in) {
    std::vector<double> output = in[0];
    for (double& x : output) x = std::tanh(x);
    return output;
  };
  const Kernel kernel = [](const Inputs& in, Quantized& output) {
    for (size_t i = 0; i < output.size(); ++i) {
      const double real = std::tanh((in[0].codes[i] - in[0].zero_point) * in[0].scale());
      output.codes[i] = static_cast<int8_t>(std::min(std::nearbyint(128 * real), 127.0));
    }
  };
  EXPECT_TRUE(run({activation(256)}, tanh, kernel, {.output_scale = 1.0F / 128}).passed());
  EXPECT_FALSE(run({activation(256)}, tanh, kernel, {.values = 1}).passed());
}

TEST(KernelCheck, SaysWhatIsWrongWithTheOperands) {
  const Result result =
      run({activation(4), weights(2, 4), bias(3)}, conv_in_float<double>, ConvKernel{});
  EXPECT_FALSE(result.passed());
  EXPECT_EQ(result.message, "the bias and the weights have different numbers of channels");
}

TEST(KernelCheck, NeverPassesWithoutValues) {
  const auto nothing = [](const Reals&) { return std::vector<double>{}; };
  EXPECT_FALSE(run({activation(4)}, nothing, [](const Inputs&, Quantized&) {}).passed());
}

}  // namespace
}  // namespace dunnock::kernel_check
