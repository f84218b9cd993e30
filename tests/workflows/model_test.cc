#include "dunnock/model.h"

#include <thread>

#include "dunnock/bench.h"
#include "dunnock/error.h"
#include "dunnock/inspect.h"
#include "formats/read_model.h"
#include "graph/print.h"
#include "graph/reference.h"
#include "tests/support/case_builder.h"
#include "tests/support/shared.h"
#include "workflows/model_state.h"

namespace dunnock::testing {
namespace {

Tensor row(float a, float b) { return {{1, 2}, std::vector{a, b}}; }

/// "difference" is a - b, and "rectified" its ReLU.
Model subtractor() {
  Graph graph;
  const ValueId b = graph.add_input("b", {1, 2});
  const ValueId a = graph.add_input("a", {1, 2});
  const ValueId difference = graph.add_node("difference", Binary{Binary::kSub}, {a, b});
  graph.outputs = {graph.add_node("rectified", Identity{}, {difference}, {}, {.min = 0}),
                   difference};
  graph.has_free_batch = true;
  return model_of(graph);
}

template <typename Work>
std::string refusal_of(Work work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "no refusal";
}

TEST(Model, RunsByPositionAndByName) {
  const Model model = subtractor();
  EXPECT_EQ(model.run(std::vector{row(1, 5), row(3, 2)}), (std::vector{row(2, 0), row(2, -3)}));
  EXPECT_EQ(model.run(NamedTensors{{"a", row(3, 2)}, {"b", row(1, 5)}}),
            (NamedTensors{{"rectified", row(2, 0)}, {"difference", row(2, -3)}}));
}

TEST(Model, RunsABatch) {
  const Tensor a({2, 2}, std::vector<float>{1, 2, 3, 4});
  EXPECT_EQ(subtractor().run(std::vector{Tensor(DType::kFloat32, {2, 2}), a})[1], a);
}

TEST(Model, SaysWhatItTakesAndGives) {
  const Model model = subtractor();
  EXPECT_EQ(refusal_of([&] {
              model.run(NamedTensors{{"a", row(0, 0)}, {"B", row(0, 0)}});
            }),
            "the model's inputs are 'b', 'a', but it was given 'B', 'a'");
  EXPECT_NE(refusal_of([&] { model.run(std::vector{row(0, 0)}); }).find("'b', 'a'"),
            std::string::npos);
  EXPECT_NE(refusal_of([&] { model.run(row(0, 0)); }).find("'rectified', 'difference'"),
            std::string::npos);
  EXPECT_THROW(model.with_options({.threads = 0}), Error);
}

TEST(Model, CopiesShareOneEngineThatThreadsMayRaceToCompile) {
  const Case test = random_network(3, {.max_size = 12});
  const Model model = model_of(test.graph);
  std::vector<std::vector<Tensor>> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (std::vector<Tensor>& result : results)
      threads.emplace_back([&, copy = model] { result = copy.run(test.inputs); });
  }
  const std::vector<Tensor> expected = run_reference(test.graph, test.inputs);
  for (const std::vector<Tensor>& result : results) EXPECT_TRUE(agree(expected, result));
  EXPECT_EQ(&Model(model).state().engine(), &model.state().engine());
}

TEST(Model, RandomNetworksGiveTheSameResultsAfterSaving) {
  for (uint64_t seed = 0; seed < 200 && !HasFailure(); ++seed) {
    const Case test = random_network(
        seed, {.quantized = seed % 4 != 0, .max_batch = 2, .max_size = 10, .max_elements = 800});
    const Model model = model_of(test.graph);
    const Model loaded = model_of(parse_model(model.to_onnx()));
    EXPECT_TRUE(agree(run_reference(test.graph, test.inputs),
                      run_reference(loaded.state().graph(), test.inputs)))
        << "seed " << seed << "\n"
        << to_string(model.state().graph()) << "came back as\n"
        << to_string(loaded.state().graph());
  }
}

TEST(Model, KeepsDeadChannelsThatBackEndsDrop) {
  SKIP_WITHOUT_SHARED();
  const Model model = Model::load(shared_path("models/mlperf-tiny/vww.int8.tflite"));
  const Inspection saved = inspect(model_of(parse_model(model.to_onnx())));
  EXPECT_EQ(saved.macs, 7'489'664);
  EXPECT_LT(saved.live_macs, saved.macs * 3 / 4);
}

TEST(Inspect, NamesAndCountsEachLayer) {
  CaseBuilder builder(1, {});
  ValueId x = builder.conv(builder.input({1, 4, 4, 2}), 8, {{3}, {3}});
  x = builder.conv(builder.conv(x, 8, {{2}, {2}}, 8), 4);
  x = builder.node(Unary{Unary::kExp}, {builder.node(Identity{}, {x}, {}, Encoding{})}, {},
                   Encoding{});
  const Inspection inspection = inspect(model_of(builder.finish({x}).graph));
  std::string names;
  for (const LayerInfo& layer : inspection.layers) names += layer.name + " ";
  EXPECT_EQ(names, "conv0 dw0 conv1 dequantize0 exp0 ");
  EXPECT_EQ(inspection.macs, 4 * 8 * 18 + 8 * 4 + 4 * 8);
  EXPECT_EQ(inspection.weight_bytes, 8 * 18 + 8 * 4 + 4 * 8 + (8 + 8 + 4) * sizeof(int32_t));
  EXPECT_EQ(inspection.float_layers, std::vector<std::string>{"exp0"});
}

TEST(Bench, ReportsTheBatchAndEveryLayer) {
  const BenchReport report = bench(subtractor(), {.batch = 3, .seconds = 0, .times_steps = true});
  EXPECT_EQ(report.batch, 3);
  EXPECT_LE(report.fastest_us, report.median_us);
  std::string names;
  for (const StepTime& step : report.steps) {
    for (const std::string& layer : step.layers) names += layer + " ";
  }
  EXPECT_EQ(names, "sub0 relu0 ");
}

}  // namespace
}  // namespace dunnock::testing
