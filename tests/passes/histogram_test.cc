#include "passes/quantizer/histogram.h"

#include <gtest/gtest.h>

#include <cmath>

#include "core/encoding.h"
#include "core/random.h"
#include "passes/quantizer/channel_stats.h"

namespace dunnock {
namespace {

double rounding_error(const std::vector<float>& values, Range range) {
  const Tensor tensor({std::ssize(values)}, values);
  const Encoding encoding = int8_encoding_for(range.min, range.max);
  const std::vector<double> rounded = reals_of(quantized(tensor, encoding), encoding);
  double error = 0;
  for (size_t i = 0; i < values.size(); ++i) error += std::pow(rounded[i] - values[i], 2);
  return error;
}

void add(Histogram& histogram, std::span<const float> values) {
  histogram.add(values, ChannelStats().add(values, 1));
}

TEST(Histogram, ClipsALongTailOnlyAsFarAsThatLessensTheError) {
  Random random(1);
  Histogram histogram;
  std::vector<float> values(400'000);
  for (float& value : values) value = static_cast<float>(-std::log(random.real(0, 1)));
  for (size_t first = 0; first < values.size(); first += 4000)
    add(histogram, std::span(values).subspan(first, 4000));

  const Range best = histogram.least_error_range();
  const double error = rounding_error(values, best);
  EXPECT_LT(error, rounding_error(values, histogram.full_range()));
  EXPECT_LT(error, rounding_error(values, {0, best.max * 0.85F}));
}

TEST(Histogram, OneWildSampleDoesNotSetTheRange) {
  Random random(1);
  Histogram histogram;
  for (int sample = 0; sample < 256; ++sample) {
    std::vector<float> values(100);
    for (float& value : values) value = static_cast<float>(random.real(0, sample == 9 ? 500 : 1));
    add(histogram, values);
  }
  EXPECT_GT(histogram.full_range().max, 400);
  EXPECT_LT(histogram.least_error_range().max, 50);
  EXPECT_NEAR(histogram.typical_magnitude(), 0.5, 0.03);
}

TEST(Histogram, KeepsTheWholeRangeOfUniformValues) {
  Histogram histogram;
  for (int i = -50; i <= 100; ++i) add(histogram, std::vector{static_cast<float>(i)});
  EXPECT_EQ(histogram.least_error_range().min, -50);
  EXPECT_EQ(histogram.least_error_range().max, 100);
  EXPECT_TRUE(histogram.is_finite());
  add(histogram, std::vector<float>(40, INFINITY));
  EXPECT_FALSE(histogram.is_finite());
}

}  // namespace
}  // namespace dunnock
