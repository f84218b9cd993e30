#include "core/random.h"
#include "cpu/engine.h"
#include "formats/read_model.h"
#include "formats/write_onnx.h"
#include "graph/print.h"
#include "graph/reference.h"
#include "passes/pipeline.h"
#include "tests/support/random_cases.h"
#include "tests/support/shared.h"

namespace dunnock::testing {
namespace {

Graph saved_and_loaded(const Graph& graph) {
  return normalize(parse_model(write_onnx(to_channels_first(graph))));
}

void expect_same_edges(const Graph& graph, const Graph& loaded) {
  for (const auto edges : {&Graph::inputs, &Graph::outputs}) {
    ASSERT_EQ((graph.*edges).size(), (loaded.*edges).size());
    for (size_t i = 0; i < (graph.*edges).size(); ++i) {
      const Value& before = graph[(graph.*edges)[i]];
      const Value& after = loaded[(loaded.*edges)[i]];
      EXPECT_EQ(before.name, after.name);
      EXPECT_EQ(before.shape, after.shape);
      EXPECT_TRUE(before.encoding == after.encoding) << before.name;
    }
  }
  EXPECT_EQ(graph.has_free_batch, loaded.has_free_batch);
}

void expect_round_trip(Case test) {
  test.graph.has_free_batch = false;
  const Graph loaded = saved_and_loaded(normalize(test.graph));
  expect_same_edges(test.graph, loaded);
  EXPECT_TRUE(agree(run_reference(test.graph, test.inputs), run_reference(loaded, test.inputs)))
      << to_string(test.graph) << "came back as\n"
      << to_string(loaded);
}

class SavedOperator : public ::testing::TestWithParam<std::string_view> {};

TEST_P(SavedOperator, ComesBackWithTheSameResults) {
  for (uint64_t seed = 0; seed < 80 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    expect_round_trip(
        random_operator(GetParam(), seed, {.quantized = seed % 4 != 0, .max_elements = 1000}));
  }
}

INSTANTIATE_TEST_SUITE_P(Random, SavedOperator, ::testing::ValuesIn(kOperatorFamilies),
                         [](const auto& test) { return std::string(test.param); });

TEST(SavedSelection, ComesBackWithTheSameResults) {
  for (const std::string_view family : kSelectionFamilies) {
    for (uint64_t seed = 0; seed < 20 && !HasFailure(); ++seed)
      expect_round_trip(random_selection(family, seed));
  }
}

TEST(SavedNetwork, ComesBackWithTheSameResults) {
  for (uint64_t seed = 0; seed < 80 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    expect_round_trip(random_network(seed, {.quantized = seed % 4 != 0, .max_elements = 2000}));
  }
}

TEST(SavedNetwork, KeepsNamesThatClashOrAreNotText) {
  Graph graph;
  const ValueId x = graph.add_input("t0", {1, 2, 3});
  const ValueId weights = graph.add_constant("t0", Tensor({1, 3}, std::vector<float>{1, 2, 3}));
  const ValueId bias = graph.add_constant("", Tensor({1}, std::vector<float>{4}));
  const ValueId y = graph.add_node("caf\xe9 layer", Dense{}, {x, weights, bias});
  graph.outputs = {graph.add_node("t1", Unary{Unary::kTanh}, {y})};
  graph.has_free_batch = true;
  graph.metadata = {{"classes", "a,\"b\"\n\xff"}, {"empty", ""}};

  const Graph loaded = parse_model(write_onnx(graph));
  expect_same_edges(graph, loaded);
  EXPECT_EQ(loaded.metadata, graph.metadata);
  const auto dense = std::find_if(loaded.nodes.begin(), loaded.nodes.end(),
                                  [](const Node& node) { return node.is<Dense>(); });
  EXPECT_EQ(dense->name, "caf\xe9 layer");
}

std::vector<std::string> layer_node_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node& node : graph.nodes) {
    if (mac_count(graph, node) > 0) names.push_back(node.name);
  }
  return names;
}

Tensor noise_for(const Value& input) {
  Random random(1);
  Tensor tensor(input.encoding.dtype, input.shape);
  const double reach = input.is_quantized() ? 127 : 1;
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, random.real(-reach, reach));
  return tensor;
}

class SavedModel : public ::testing::TestWithParam<const char*> {};

TEST_P(SavedModel, ComesBackWithTheSameBytes) {
  SKIP_WITHOUT_SHARED();
  const Graph graph = normalize(read_model(shared_path("models") / GetParam()));
  const Graph loaded = saved_and_loaded(graph);
  expect_same_edges(graph, loaded);
  EXPECT_EQ(layer_node_names(graph), layer_node_names(loaded));
  EXPECT_EQ(graph.nodes.size(), loaded.nodes.size());
  const std::vector inputs = {noise_for(graph[graph.inputs[0]])};
  EXPECT_TRUE(cpu::Engine(graph).run(inputs) == cpu::Engine(loaded).run(inputs));
}

INSTANTIATE_TEST_SUITE_P(
    Shared, SavedModel,
    ::testing::Values("backbones/mbv2-w0.35.int8.onnx", "backbones/mcunet-5fps.int8.onnx",
                      "backbones/mbv1-w0.25.uint8.tflite", "mcunet/mcunet-detection.int8.tflite",
                      "mlperf-tiny/kws.hybrid.tflite", "mlperf-tiny/kws.int8.tflite",
                      "mlperf-tiny/resnet8.int8.tflite", "tflite-micro/micro_speech.int8.tflite",
                      "varied/blazeface.f16.tflite", "varied/har-conv1d.f32.tflite",
                      "varied/micro_kws.qdq.onnx", "varied/micro_kws.qoperator.onnx"));

}  // namespace
}  // namespace dunnock::testing
