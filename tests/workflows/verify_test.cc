#include "dunnock/verify.h"

#include <cmath>

#include "dunnock/error.h"
#include "tests/support/random_cases.h"
#include "workflows/model_state.h"

namespace dunnock::testing {
namespace {

::testing::AssertionResult has_no_mismatch(const Graph& graph, uint64_t seed) {
  const VerifyReport report = verify(model_of(graph), {.samples = 2, .seed = seed});
  if (!report.first_mismatch) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << describe_mismatch(report);
}

TEST(Verify, FindsNoMismatchInRandomOperators) {
  for (const std::string_view family : kOperatorFamilies) {
    for (uint64_t seed = 0; seed < seed_count(8); ++seed) {
      const CaseOptions options = {.quantized = seed % 4 != 0, .max_elements = 1000};
      EXPECT_TRUE(has_no_mismatch(random_operator(family, seed, options).graph, seed));
    }
  }
}

TEST(Verify, FindsNoMismatchInRandomNetworks) {
  for (uint64_t seed = 0; seed < seed_count(12); ++seed) {
    const CaseOptions options = {.quantized = seed % 4 != 0, .max_elements = 1000};
    EXPECT_TRUE(has_no_mismatch(random_network(seed, options).graph, seed));
  }
}

int64_t checked_by(const OperatorSpec& spec, Check check) {
  const VerifyReport report = verify(operator_model(spec));
  EXPECT_EQ(report.mismatches, 0);
  return report.operators.at(0).checks.at(check).values_checked;
}

TEST(Verify, TriesEveryInputOnEveryInstructionSet) {
  const int64_t isas = std::ssize(available_isas());
  EXPECT_EQ(checked_by({"Tanh", {{1, 5}}}, Check::kAllInputs), 256 * isas);
  EXPECT_EQ(checked_by({"Add", {{1, 5}, {1, 5}}}, Check::kAllInputs), 65'536 * isas);
  EXPECT_EQ(checked_by({"Mul", {{1, 3, 3, 5}, {5}}}, Check::kAllInputs), 65'536 * isas);
  // Two sums at each of 255 boundaries and the two ends, for the staircase too.
  EXPECT_EQ(checked_by({"Dense", {{1, 200}, {3, 200}}}, Check::kBoundaries), 3 * 512 * (isas + 1));
}

TEST(Verify, HoldsSoftmaxToItsAlgorithmAndThatToTheRealResult) {
  const OperatorSpec softmax = {"softmax", {{2, 10}}};
  EXPECT_EQ(verify(operator_model(softmax)).operators[0].guarantee, Guarantee::kAlgorithm);
  EXPECT_EQ(checked_by(softmax, Check::kRealResult), 20 * VerifyOptions{}.samples);
}

TEST(Verify, RefusesToCheckNothing) {
  EXPECT_THROW(verify(operator_model({"Relu", {{4}}}), {.samples = 0}), Error);
}

LayerError error_of_quantizing(const Encoding& encoding, float min, float max) {
  Graph graph;
  graph.outputs = {
      graph.add_node("codes", Identity{}, {graph.add_input("x", {1, 10'000})}, encoding)};
  Tensor ramp(DType::kFloat32, {1, 10'000});
  for (int64_t i = 0; i < ramp.size(); ++i) ramp.set(i, min + (max - min) * (i + 0.5) / 10'000);
  const Model model = model_of(graph);
  const Samples samples(Dataset::from_tensors(ramp), model.inputs(), {});
  return quantization_error(model, {.data = samples}).at(0);
}

TEST(QuantizationError, IsThatOfEightBitsOnAFullRange) {
  const LayerError error = error_of_quantizing(Encoding::int8(1, 0), -128, 127);
  EXPECT_NEAR(error.own_snr_db, 20 * std::log10(255), 0.05);
  EXPECT_EQ(error.total_snr_db, error.own_snr_db);
  EXPECT_EQ(error.clipped_share, 0);
}

TEST(QuantizationError, CountsClippingButNotAnImpliedRelu) {
  EXPECT_NEAR(error_of_quantizing(Encoding::int8(1, 0), -256, 256).clipped_share, 0.5, 0.001);
  EXPECT_EQ(error_of_quantizing(Encoding::int8(1, -128), -255, 255).clipped_share, 0);
}

}  // namespace
}  // namespace dunnock::testing
