// Cases of rounding, saturation and overflow that runtimes are known to get wrong. Each has its
// result written out, so that the reference is tested too.

#include "cpu/engine.h"
#include "graph/reference.h"
#include "tests/cpu/differential.h"

namespace dunnock::testing {
namespace {

/// A layer whose output channels each sum `depth` inputs of one value.
struct Sums {
  Encoding input = Encoding::int8(1, 0);
  int8_t input_code;
  std::vector<int8_t> weight_of_channel;
  std::vector<float> weight_scales;
  std::vector<int32_t> bias;
  Encoding output;
};

/// Each has a kernel of its own.
enum class Form : uint8_t { kDense, kPointwise, kConv, kDepthwise };

Case case_of(const Sums& sums, Form form) {
  const int64_t channels = std::ssize(sums.bias);
  const Window four_by_four = {{.size = 4}, {.size = 4}};
  const std::array<std::tuple<Op, Shape, Shape>, 4> forms = {
      {{Dense{}, {1, 16}, {channels, 16}},
       {Conv{}, {1, 5, 7, 16}, {channels, 1, 1, 16}},
       {Conv{four_by_four}, {1, 6, 9, 1}, {channels, 4, 4, 1}},
       {Conv{four_by_four, channels}, {1, 6, 9, channels}, {channels, 4, 4, 1}}}};
  const auto& [op, input_shape, weight_shape] = forms[static_cast<size_t>(form)];
  std::vector<int8_t> weights;
  for (const int8_t weight : sums.weight_of_channel) weights.insert(weights.end(), 16, weight);

  Case test;
  Graph& graph = test.graph;
  const Encoding encoding{DType::kInt8, sums.weight_scales,
                          std::vector<int32_t>(sums.weight_scales.size())};
  graph.outputs = {graph.add_node("sums", op,
                                  {graph.add_input("x", input_shape, sums.input),
                                   graph.add_constant("w", {weight_shape, weights}, encoding),
                                   graph.add_constant("b", {{channels}, sums.bias})},
                                  sums.output)};
  test.inputs = {{input_shape, std::vector<int8_t>(element_count(input_shape), sums.input_code)}};
  return test;
}

/// Every sum has 16 terms.
void expect_codes(const Sums& sums, const std::vector<int>& codes) {
  for (const Form form : {Form::kDense, Form::kPointwise, Form::kConv, Form::kDepthwise}) {
    const Case test = case_of(sums, form);
    const Tensor output = run_reference(test.graph, test.inputs)[0];
    for (int64_t i = 0; i < output.size(); ++i)
      ASSERT_EQ(output.get(i), codes[i % codes.size()]) << i;
    EXPECT_TRUE(engine_agrees(test));
  }
}

TEST(Rounding, HappensOnce) {
  // 7984 * 0.00144027 is 11.4991. Rounding the product before the shift makes that 11.5, then 12.
  expect_codes({.input_code = 100,
                .weight_of_channel = {5},
                .weight_scales = {0.0014402703931141053F},
                .bias = {7984 - 16 * 100 * 5},
                .output = Encoding::int8(1, 0)},
               {11});

  const Requantization channel{.unit = 0.0014402703931141053,
                               .output_scale = 1,
                               .zero_point = 0,
                               .codes = {-128, 127},
                               .least_sum = -100'000,
                               .greatest_sum = 100'000};
  const std::vector<int64_t> sums = {7984, 7985, -7984};
  for (const Isa isa : available_isas()) {
    EXPECT_EQ(cpu::requantize(isa, channel, sums), (std::vector<int8_t>{11, 12, -11}));
  }
}

TEST(Rounding, SendsTiesToEvenBeforeTheZeroPointIsAdded) {
  expect_codes({.input_code = 1,
                .weight_of_channel = {1, 1, 1, 1},
                .weight_scales = {0.5F},
                .bias = {1 - 16, 3 - 16, 5 - 16, 7 - 16},
                .output = Encoding::int8(1, 1)},
               {1, 3, 3, 5});
}

TEST(Saturation, DoesNotTouchProductsAtTheEndsOfTheRange) {
  // 16 * 255 * 127 / 8192 is 63.25. Pairs of products saturated to 16 bits would give 32.
  expect_codes({.input = Encoding::int8(1, -128),
                .input_code = 127,
                .weight_of_channel = {127, -127, -128},
                .weight_scales = {1},
                .bias = {0, 0, 0},
                .output = Encoding::int8(8192, 0)},
               {63, -63, -64});
  expect_codes({.input = Encoding::int8(1, 127),
                .input_code = -128,
                .weight_of_channel = {127, -127, -128},
                .weight_scales = {1},
                .bias = {0, 0, 0},
                .output = Encoding::int8(8192, 0)},
               {-63, 63, 64});
}

TEST(Saturation, HoldsForResultsFarOutsideTheCodes) {
  expect_codes({.input_code = 127,
                .weight_of_channel = {127, -127, 0},
                .weight_scales = {1e9F},
                .bias = {0, 0, 0},
                .output = Encoding::int8(1e-9F, 5)},
               {127, -128, 5});
}

TEST(Saturation, HoldsJustPastSixteenBits) {
  // Narrowing to bytes in two steps can drop a high bit. The results are 2^15 and 2^16, either
  // sign.
  expect_codes({.input_code = 64,
                .weight_of_channel = {32, 64, -32, -64},
                .weight_scales = {1},
                .bias = {0, 0, 0, 0},
                .output = Encoding::int8(1, 0)},
               {127, 127, -128, -128});
}

TEST(Bias, MayCarryASumPastInt32) {
  // 2^31 * 2^-25 is 64, and the products add 0.008.
  expect_codes({.input_code = 127,
                .weight_of_channel = {127, -127},
                .weight_scales = {0x1p-25F},
                .bias = {INT32_MAX, INT32_MIN},
                .output = Encoding::int8(1, 0)},
               {64, -64});
}

TEST(Bias, SurvivesTinyWeightsAndAnAllZeroChannel) {
  // Weights of about 1e-7 and of 0, each with a bias of 5.
  expect_codes({.input = Encoding::int8(0.1F, 0),
                .input_code = 100,
                .weight_of_channel = {4, 0},
                .weight_scales = {2.5e-8F, 1},
                .bias = {2'000'000'000, 50},
                .output = Encoding::int8(0.05F, 0)},
               {100, 100});
}

}  // namespace
}  // namespace dunnock::testing
