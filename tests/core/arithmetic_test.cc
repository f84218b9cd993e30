#include <gtest/gtest.h>

#include <cmath>

#include "core/random.h"
#include "core/requantization.h"

namespace dunnock {
namespace {

TEST(NearestStep, SendsTiesToEven) {
  EXPECT_EQ(nearest_step({0.5}, 1), 0);
  EXPECT_EQ(nearest_step({1.5}, 1), 2);
  EXPECT_EQ(nearest_step({-2.5}, 1), -2);
  // Neither a third nor this scale is a binary fraction, yet the tie is exact.
  EXPECT_EQ(nearest_step({.a = 15, .a_factor = 0.1F, .divisor = 6}, 0.1F), 2);
}

TEST(NearestStep, SeesWhatBinary64RoundsAway) {
  EXPECT_EQ(nearest_step({2.5, 1, 0x1p-80, 1}, 1), 3);
  EXPECT_EQ(nearest_step({3.5, 1, 0x1p-80, -1}, 1), 3);
  EXPECT_EQ(nearest_step({2.5, 1, 0x1p-80, 1, -1}, 1), -3);
}

TEST(Encoding, SaturatesAndGivesNanTheLowestCode) {
  const Encoding encoding = Encoding::int8(0.5F, 3);
  EXPECT_EQ(encoding.code_of_float(1e30F), 127);
  EXPECT_EQ(encoding.code_of_float(-INFINITY), -128);
  EXPECT_EQ(encoding.code_of_float(NAN), -128);
  EXPECT_EQ(encoding.codes({0, 6}), (CodeRange{3, 15}));
}

TEST(Staircase, AgreesWithTheDefinitionOnEverySum) {
  Random random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const double exponent =
        trial % 2 == 0 ? random.real(-8, 2) : static_cast<double>(random.integer(-8, 2));
    const Requantization channel{.unit = static_cast<float>(std::exp2(exponent)),
                                 .divisor = random.integer(1, 4),
                                 .bias = random.integer(-500, 500),
                                 .output_scale = 1,
                                 .zero_point = static_cast<int32_t>(random.integer(-128, 127)),
                                 .codes = {-128, 127},
                                 .least_sum = -2000,
                                 .greatest_sum = 2000};
    const Staircase stairs = channel.staircase();
    for (int64_t sum = channel.least_sum; sum <= channel.greatest_sum; ++sum) {
      ASSERT_EQ(stairs.code(sum), channel.code(sum)) << "trial " << trial << ", sum " << sum;
    }
  }
}

TEST(Tensor, KeepsEveryFloat16) {
  Tensor all(DType::kFloat16, {1 << 16});
  auto* bits = reinterpret_cast<uint16_t*>(all.bytes().data());
  for (int i = 0; i < 1 << 16; ++i) {
    bits[i] = i;
    if (std::isnan(all.get(i))) continue;
    all.set(i, all.get(i));
    ASSERT_EQ(bits[i], i);
  }
  EXPECT_EQ(all.get(0x3c00), 1);
  EXPECT_EQ(all.get(0x7bff), 65504);
  EXPECT_EQ(all.get(1), 0x1p-24);
}

}  // namespace
}  // namespace dunnock
