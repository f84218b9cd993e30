#include "dunnock/quantize.h"

#include <cmath>

#include "dunnock/error.h"
#include "dunnock/evaluate.h"
#include "formats/read_model.h"
#include "graph/print.h"
#include "tests/support/case_builder.h"
#include "tests/support/shared.h"
#include "workflows/model_state.h"

namespace dunnock::testing {
namespace {

class Quantize : public ::testing::Test {
 protected:
  ValueId dense(ValueId x, const std::vector<float>& weights, const std::vector<float>& bias) {
    const int64_t rows = std::ssize(bias);
    return graph_.add_node(
        "dense", Dense{},
        {x, graph_.add_constant("w", Tensor({rows, std::ssize(weights) / rows}, weights)),
         graph_.add_constant("b", Tensor({rows}, bias))});
  }
  ValueId join(ValueId a, ValueId b) { return graph_.add_node("join", Concat{1}, {a, b}); }

  Model model(ValueId output) {
    graph_.outputs = {output};
    return model_of(graph_);
  }
  Quantized calibrated(ValueId output) {
    return quantize(model(output), Dataset::from_tensors(samples_));
  }

  /// The greatest error of one column of the output, over the samples.
  double error(const Model& quantized, int64_t column) {
    const Tensor expected = model(graph_.outputs[0]).run(samples_);
    const Tensor actual = quantized.run(samples_);
    double greatest = 0;
    for (int64_t i = column; i < expected.size(); i += expected.shape()[1])
      greatest = std::max(greatest, std::abs(expected.get(i) - actual.get(i)));
    return greatest;
  }

  static Tensor uniform_samples() {
    Tensor samples(DType::kFloat32, {200, 2});
    Random random(1);
    for (float& value : samples.values<float>()) value = static_cast<float>(random.real(0, 1));
    return samples;
  }

  Graph graph_{.has_free_batch = true};
  ValueId x_ = graph_.add_input("x", {1, 2});
  Tensor samples_ = uniform_samples();
};

TEST_F(Quantize, TinyWeightsDoNotPushTheBiasOutOfInt32) {
  const auto [quantized, report] = calibrated(dense(x_, {1e-7, -1e-7, 0, 0, 1, 2}, {5, 5, 0}));
  EXPECT_TRUE(report.float_layers.empty());
  for (const int column : {0, 1, 2}) EXPECT_LT(error(quantized, column), 0.03);
}

TEST_F(Quantize, ChannelsOfUnlikeSizeKeepTheirWeights) {
  const auto [quantized, report] = quantize(model(dense(x_, {100, -30, 0.01, 0.003}, {0, 0})));
  EXPECT_TRUE(report.is_weights_only);
  EXPECT_FALSE(report.score);
  EXPECT_GT(error(quantized, 0), 0);
  EXPECT_LT(error(quantized, 0), 0.5);
  EXPECT_LT(error(quantized, 1), 0.00005);
}

TEST_F(Quantize, TheBiasTakesBackTheMeanErrorOfTheWeights) {
  // The second weight rounds to zero, and it is all that the samples use.
  for (int64_t i = 0; i < samples_.size(); ++i) samples_.set(i, static_cast<double>(i % 2));
  EXPECT_LT(error(calibrated(dense(x_, {1, 0.003}, {0.01})).model, 0), 0.0002);
}

TEST_F(Quantize, ScoresSurviveAConcatWithBoxes) {
  const ValueId boxes = dense(x_, {400, 240}, {0});
  const ValueId scores =
      graph_.add_node("scores", Unary{Unary::kSigmoid}, {dense(x_, {4, -4}, {0})});
  const auto [quantized, report] = calibrated(join(boxes, scores));
  EXPECT_EQ(report.float_layers, std::vector<std::string>{"sigmoid0"});
  EXPECT_LT(error(quantized, 1), 0.02);
}

TEST_F(Quantize, UnlikeRangesBeforeALayerAreEvenedOut) {
  const ValueId joined = join(dense(x_, {400, 240}, {0}), dense(x_, {0.5, -0.5}, {0}));
  const auto [quantized, report] = calibrated(dense(joined, {0.001, 1}, {0}));
  EXPECT_TRUE(report.float_layers.empty());
  EXPECT_LT(error(quantized, 0), 0.03);
}

TEST_F(Quantize, ALayerStaysFloatIfItsUnlikeRangesCannotBeScaled) {
  const ValueId small = graph_.add_node("small", Unary{Unary::kTanh}, {dense(x_, {1, -1}, {0})});
  const auto [quantized, report] =
      calibrated(dense(join(dense(x_, {400, 240}, {0}), small), {0.001, 1}, {0}));
  EXPECT_EQ(report.float_layers, (std::vector<std::string>{"tanh0", "dense2"}));
  EXPECT_LT(error(quantized, 0), 0.03);
}

TEST_F(Quantize, ALastLayerWithOutliersStaysFloat) {
  const ValueId hidden = dense(x_, {1, 0, 0, 1}, {0, 0});
  const auto [quantized, report] = calibrated(dense(hidden, {1, 1, 1, -1, 0, 0}, {0, 0, -5000}));
  EXPECT_EQ(report.float_layers, std::vector<std::string>{"dense1"});
  EXPECT_LT(error(quantized, 0), 0.03);
}

TEST_F(Quantize, LikeRangesShareOneScaleThroughConcatAndDataMovement) {
  ValueId y = join(dense(x_, {1, 2}, {0}), dense(x_, {-1, 1}, {0}));
  y = graph_.add_node("largest", Reduce{Reduction::kMax, {1}}, {y});
  const Graph graph = calibrated(y).model.state().graph();
  ASSERT_EQ(graph.nodes.size(), 6) << to_string(graph);
  for (const int node : {2, 3, 4})
    EXPECT_EQ(graph[graph.nodes[node].output].encoding, graph[graph.nodes[1].output].encoding);
}

TEST_F(Quantize, FeaturesAreNormalizedBeforeTheyAreRounded) {
  for (int64_t i = 0; i < samples_.size(); i += 2) samples_.set(i, samples_.get(i) * 5000);
  const ValueId scales = graph_.add_constant("scales", Tensor({2}, std::vector<float>{5000, 1}));
  const auto [quantized, report] =
      calibrated(dense(graph_.add_node("scaled", Binary{Binary::kDiv}, {x_, scales}), {1, 1}, {0}));
  EXPECT_EQ(report.float_layers, std::vector<std::string>{"div0"});
  EXPECT_LT(error(quantized, 0), 0.1);
}

TEST_F(Quantize, ScoresOnlyWhatCalibrationDidNotSee) {
  Tensor labels(DType::kInt64, {200});
  for (int i = 0; i < 200; ++i)
    labels.set(i, samples_.get(2 * i + 1) > samples_.get(2 * i) ? 1 : 0);
  const QuantizeReport report =
      quantize(model(dense(x_, {1, -1, -1, 1}, {0, 0})), Dataset::from_tensors(samples_, labels))
          .report;
  ASSERT_TRUE(report.score);
  EXPECT_TRUE(report.score->is_held_out);
  EXPECT_EQ(report.calibration_samples + report.score->samples, 200);
  EXPECT_EQ(report.score->accuracy_before, 100);
  EXPECT_EQ(report.score->accuracy_after, report.score->agreement);
  EXPECT_GT(report.score->signal_to_noise_db, 35);
}

TEST_F(Quantize, ASecondTimeChangesNothing) {
  const Model once = calibrated(dense(x_, {1, 2}, {3})).model;
  const auto [twice, report] = quantize(once, Dataset::from_tensors(samples_));
  EXPECT_EQ(twice.to_onnx(), once.to_onnx());
  EXPECT_EQ(quantize(once).model.to_onnx(), once.to_onnx());
  EXPECT_EQ(report.calibration_samples, 0);
}

TEST_F(Quantize, RefusesWhatIsNotANumber) {
  EXPECT_THROW(quantize(model(dense(x_, {1, NAN}, {0}))), Error);
  for (int64_t i = 0; i < samples_.size(); i += 7) samples_.set(i, NAN);
  EXPECT_THROW(calibrated(dense(x_, {1, 2}, {0})), Error);
}

TEST(QuantizeModels, RandomNetworksStayCloseAndReloadWithTheSameResults) {
  int close = 0;
  constexpr int kNetworks = 60;
  for (uint64_t seed = 0; seed < kNetworks && !HasFailure(); ++seed) {
    const Case test = random_network(
        seed, {.quantized = false, .max_batch = 1, .max_size = 10, .max_elements = 800});
    const Model model = model_of(test.graph);
    std::map<std::string, Tensor> sample;
    for (size_t i = 0; i < test.inputs.size(); ++i) sample[model.inputs()[i].name] = test.inputs[i];
    const Model quantized = quantize(model, Dataset::from_tensors(sample)).model;
    const std::vector<Tensor> results = quantized.run(test.inputs);
    EXPECT_TRUE(agree(results, model_of(parse_model(quantized.to_onnx())).run(test.inputs)))
        << to_string(quantized.state().graph());

    const Tensor expected = model.run(test.inputs)[0];
    double signal = 0;
    double noise = 0;
    for (int64_t i = 0; i < expected.size(); ++i) {
      signal += std::pow(expected.get(i), 2);
      noise += std::pow(expected.get(i) - results[0].get(i), 2);
    }
    close += noise <= signal / 100 ? 1 : 0;
  }
  // Random weights sometimes leave only a small difference of large terms.
  EXPECT_GE(close, kNetworks * 9 / 10);
}

TEST(QuantizeModels, AHybridModelBecomesFullInt8) {
  SKIP_WITHOUT_SHARED();
  QuantizeOptions options{.calibration_samples = 64, .scored_samples = 100};
  options.preprocessing.set("raw", "int8:0.584703:83");
  options.preprocessing.set("classes", "down,go,left,no,off,on,right,stop,up,yes,silence,unknown");
  const auto [quantized, report] =
      quantize(Model::load(shared_path("models/mlperf-tiny/kws.hybrid.tflite")),
               Dataset::open(shared_path("data/kws.tar")), options);
  EXPECT_TRUE(report.float_layers.empty());
  EXPECT_GT(report.score.value().accuracy_after, 84);
  EXPECT_EQ(model_of(parse_model(quantized.to_onnx())).preprocessing().raw,
            options.preprocessing.raw);
}

}  // namespace
}  // namespace dunnock::testing
