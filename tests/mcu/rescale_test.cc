#include "mcu/rescale.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "core/random.h"
#include "graph/integer_forms.h"

namespace dunnock::mcu {
namespace {

Requantization channel_with(double multiplier, int64_t bias, int64_t reach,
                            int32_t zero_point = 0) {
  return {multiplier, 1, bias, 1, zero_point, {-128, 127}, -reach, reach};
}

/// Tries every sum, so that it does not rest on the argument that the fit rests on.
template <typename Formula>
::testing::AssertionResult is_exact(const std::optional<std::vector<Formula>>& formulas,
                                    const Requantization& channel, int64_t stride = 1) {
  if (!formulas) return ::testing::AssertionFailure() << "nothing fits";
  for (int64_t sum = channel.least_sum; sum <= channel.greatest_sum; sum += stride) {
    const int32_t code = std::clamp(formulas->front().steps(sum) + channel.zero_point,
                                    channel.codes.lowest, channel.codes.highest);
    if (code != channel.code(sum)) return ::testing::AssertionFailure() << "at the sum " << sum;
  }
  return ::testing::AssertionSuccess();
}

TEST(Rescale, OrdinaryChannelsTakeTheFastFormula) {
  Random random(1);
  for (int i = 0; i < 60; ++i) {
    const double multiplier = std::exp2(random.real(-9, 4));
    const auto reach = static_cast<int64_t>(150 / multiplier);
    const Requantization channel =
        channel_with(multiplier, random.integer(-reach, reach), reach, random.integer(-128, 127));
    EXPECT_TRUE(is_exact(fit_rescales({&channel, 1}), channel)) << multiplier;
  }
}

TEST(Rescale, RoundsOnce) {
  const Requantization channel = channel_with(0.0014402703931141053, 0, 100'000);
  EXPECT_EQ(fit_rescales({&channel, 1}).value()[0].steps(7984), 11);
}

TEST(Rescale, TiesGoToEvenByTheWideFormula) {
  const Requantization halves = channel_with(0.5, 0, 300, 1);
  Requantization sixths = channel_with(1, 0, 6 * 128);
  sixths.divisor = 6;
  for (const Requantization& channel : {halves, sixths}) {
    EXPECT_FALSE(fit_rescales({&channel, 1}));
    EXPECT_TRUE(is_exact(fit_wide_rescales({&channel, 1}), channel));
  }
}

TEST(Rescale, BiasesAtTheEndsOfInt32TakeTheFastFormula) {
  for (const int64_t bias : {INT32_MIN, INT32_MAX}) {
    // No rise, and one.
    for (const double code : {20.0, 20.5001}) {
      const Requantization channel = channel_with(code / 0x1p31, bias, 1'000'000);
      EXPECT_EQ(channel.staircase().rises.size(), code == 20 ? 0 : 1);
      EXPECT_TRUE(is_exact(fit_rescales({&channel, 1}), channel, code == 20 ? 1000 : 1));
    }
  }
}

TEST(Rescale, ChannelsOfOneScaleShareAMultiplier) {
  const std::vector channels = {channel_with(0.0031234567, 5, 90'000),
                                channel_with(0.0031234567, -7000, 200)};
  const std::vector<firmware::Rescale> rescales = fit_rescales(channels).value();
  EXPECT_EQ(rescales[0].multiplier, rescales[1].multiplier);
  EXPECT_EQ(rescales[0].shift, rescales[1].shift);
}

AddProblem addition(float left_scale, float right_scale) {
  Graph graph;
  const ValueId a = graph.add_input("a", {1}, Encoding::int8(left_scale, -3));
  const ValueId b = graph.add_input("b", {1}, Encoding::int8(right_scale, 20));
  graph.add_node("sum", Binary{Binary::kAdd}, {a, b}, Encoding::int8(1, 7));
  return {pair_table(graph, graph.nodes[0]), left_scale, right_scale, -3, 20, 7, {-128, 127}};
}

TEST(Blend, FitsOrdinaryScalesAndRefusesAWrongTable) {
  AddProblem problem = addition(0.7312345F, 0.4198765F);
  const firmware::Blend blend = fit_blend(problem).value();
  EXPECT_EQ(blend.code(97, -30), std::lround(100 * 0.7312345 - 50 * 0.4198765) + 7);
  ++problem.table[128 * 256 + 128];
  EXPECT_FALSE(fit_blend(problem));
  EXPECT_FALSE(fit_wide_blend(problem));
}

TEST(Blend, TiesGoToEvenByTheWideFormula) {
  const AddProblem problem = addition(0.5, 0.25);
  EXPECT_FALSE(fit_blend(problem));
  const firmware::WideBlend blend = fit_wide_blend(problem).value();
  EXPECT_EQ(blend.steps(1, 0), 0);
  EXPECT_EQ(blend.steps(2, 2), 2);
  EXPECT_EQ(blend.steps(-4, -2), -2);
}

}  // namespace
}  // namespace dunnock::mcu
