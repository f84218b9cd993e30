#include "graph/print.h"
#include "tests/passes/walk.h"

namespace dunnock::testing {
namespace {

/// Sets to zero the weights for which is_zero(row, column) holds.
template <typename IsZero>
void zero_weights(Graph& graph, const Node& node, IsZero is_zero) {
  Value& weights = graph[node.inputs[1]];
  Tensor tensor = *weights.constant;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int64_t row = i / (tensor.size() / weights.shape[0]);
    if (is_zero(row, i % weights.shape.back()))
      tensor.set(i, weights.is_quantized() ? weights.encoding.zero_point(row) : 0);
  }
  weights.constant = std::make_shared<const Tensor>(std::move(tensor));
}

std::vector<int64_t> live_channels(const Case& test) {
  const Graph graph = walk(optimizing_passes(), test.graph, test.inputs);
  std::vector<int64_t> channels;
  for (const Node& node : graph.nodes) channels.push_back(graph[node.output].shape.back());
  return channels;
}

/// A pointwise layer with 16 channels, a depthwise one and a last one.
Case bottleneck(const Window& last_window) {
  CaseBuilder builder = float_builder();
  ValueId x = add_conv(builder, builder.input({1, 5, 5, 3}), 16, {});
  x = builder.node(Conv{{{2}, {2}}, 16},
                   {x, builder.constant({16, 2, 2, 1}), builder.constant({16})});
  return builder.finish({add_conv(builder, x, 6, last_window)});
}

TEST(DeadChannels, UnreadOnesGoThroughADepthwiseLayer) {
  Case test = bottleneck(same_3x3());
  zero_weights(test.graph, test.graph.nodes[2], [](int64_t, int64_t column) { return column % 4; });
  EXPECT_EQ(live_channels(test), (std::vector<int64_t>{4, 4, 6}));
}

TEST(DeadChannels, ConstantOnesGoIntoTheBiasUnlessPaddingWouldShow) {
  for (const bool is_padded : {false, true}) {
    Case test = bottleneck(is_padded ? same_3x3() : Window{});
    zero_weights(test.graph, test.graph.nodes[0], [](int64_t row, int64_t) { return row >= 7; });
    const int64_t left = is_padded ? 16 : 8;
    EXPECT_EQ(live_channels(test), (std::vector<int64_t>{left, left, 6}));
  }
}

/// Of eight hidden channels, the last four have a bias that their weights cannot overcome.
Case saturated_layer(int32_t last_bias) {
  Graph graph;
  const Encoding unit = Encoding::int8(1, 0);
  const auto dense = [&](ValueId x, const std::vector<int32_t>& bias, float scale) {
    const Shape shape = {std::ssize(bias), graph[x].shape[1]};
    const Tensor weights(shape, std::vector<int8_t>(element_count(shape), 3));
    return graph.add_node("y", Dense{},
                          {x, graph.add_constant("w", weights, unit),
                           graph.add_constant("b", Tensor({shape[0]}, bias))},
                          Encoding::int8(scale, 0));
  };
  const ValueId hidden =
      dense(graph.add_input("x", {3, 1}, unit), {0, 1, 2, 3, INT32_MAX, 600, 600, -600}, 1);
  graph.outputs = {dense(hidden, {last_bias}, last_bias == 0 ? 32 : 3e7F)};
  return {graph, {Tensor({3, 1}, std::vector<int8_t>{-128, 5, 127})}};
}

TEST(DeadChannels, SaturatedOnesAreConstant) {
  EXPECT_EQ(live_channels(saturated_layer(0)), (std::vector<int64_t>{4, 1}));
}

TEST(DeadChannels, ConstantOnesStayIfTheBiasWouldOverflow) {
  EXPECT_EQ(live_channels(saturated_layer(INT32_MAX - 5)), (std::vector<int64_t>{8, 1}));
}

TEST(DeadChannels, RandomlyPrunedNetworksKeepTheirResults) {
  int shrunk = 0;
  for (uint64_t seed = 0; seed < 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Case test = random_network(
        seed, {.quantized = seed % 3 != 0, .max_batch = 1, .max_size = 8, .max_elements = 800});
    test.graph = normalize(test.graph);
    Random random(seed);
    for (const Node& node : test.graph.nodes) {
      if (!node.is<Conv>() && !node.is<Dense>()) continue;
      const uint64_t rows = random.next();
      const uint64_t columns = random.next();
      zero_weights(test.graph, node, [&](int64_t row, int64_t column) {
        return (rows >> row % 64 & 1) != 0 || (columns >> column % 64 & 3) == 0;
      });
    }
    const Graph graph = walk(optimizing_passes(), test.graph, test.inputs);
    shrunk += to_string(graph) != to_string(test.graph) ? 1 : 0;
  }
  EXPECT_GT(shrunk, 30);
}

}  // namespace
}  // namespace dunnock::testing
