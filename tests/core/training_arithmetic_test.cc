#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "core/random.h"
#include "firmware/loss.h"

namespace dunnock::firmware {
namespace {

TEST(TrainingArithmetic, RoundingIsUnbiasedAndSaturates) {
  constexpr int kSteps = 100'000;
  for (const double change : {0.001, -0.3, 2.75}) {
    const auto multiplier = static_cast<int32_t>(std::ldexp(change / 1000, 32));
    double total = 0;
    for (uint32_t step = 0; step < kSteps; ++step)
      total += updated<int8_t>(0, 1000, multiplier, Noise::of(1, step, 64).at(5));
    const double fraction = change - std::floor(change);
    EXPECT_NEAR(total / kSteps, change, 4 * std::sqrt(fraction * (1 - fraction) / kSteps));
  }
  EXPECT_EQ(updated<int8_t>(100, INT32_MAX, INT32_MAX, 0), 127);
  EXPECT_EQ(updated<int16_t>(-100, INT32_MAX, -INT32_MAX, 0), -32768);
  EXPECT_EQ(trained_weight<int8_t>(120, 127), 127);
  EXPECT_EQ(trained_weight<int8_t>(0, -128), -16);
}

TEST(TrainingArithmetic, ARateThatIsNotPositiveAndFiniteMovesNothing) {
  for (const float rate : {0.0F, -1.0F, INFINITY, NAN}) EXPECT_EQ(Factor::of(rate).mantissa, 0);
  const Factor rate = Factor::of(1.6e-3F);
  EXPECT_NEAR(std::ldexp(rate.mantissa, rate.exponent), 1.6e-3, 1e-7);
}

TEST(TrainingArithmetic, CrossEntropyIsThatOfRealArithmetic) {
  Random random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<int8_t> logits(random.integer(2, 200));
    for (int8_t& logit : logits) logit = static_cast<int8_t>(random.integer(-128, 127));
    const auto log_step = static_cast<uint32_t>(random.integer(100, 30'000));
    const auto label = static_cast<int32_t>(random.integer(0, std::ssize(logits) - 1));
    std::vector<int16_t> errors(logits.size());
    const LossResult loss =
        cross_entropy(logits.data(), std::ssize(logits), log_step, label, errors.data());

    const auto power = [&](size_t i) {
      return std::exp2(logits[i] * std::ldexp(log_step, -kLogBits));
    };
    double total = 0;
    for (size_t i = 0; i < logits.size(); ++i) total += power(i);
    EXPECT_NEAR(std::ldexp(loss.total, -kLogBits), std::log2(total / power(label)), 1e-4);
    for (size_t i = 0; i < logits.size(); ++i) {
      EXPECT_NEAR(std::ldexp(errors[i], loss.exponent - kPowerBits),
                  power(i) / total - (i == label ? 1 : 0), 1e-4);
    }
  }
}

}  // namespace
}  // namespace dunnock::firmware
