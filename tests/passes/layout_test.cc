#include <algorithm>
#include <numeric>

#include "graph/print.h"
#include "graph/reference.h"
#include "tests/passes/walk.h"

namespace dunnock::testing {
namespace {

constexpr Layout kFirst = Layout::kChannelsFirst;
constexpr Layout kLast = Layout::kChannelsLast;

/// Takes a channels-last image either way, so that both forms need the same nodes.
Case residual_network(Layout layout) {
  const bool is_first = layout == kFirst;
  const int channel_axis = is_first ? 1 : 3;
  CaseBuilder builder = float_builder();
  const auto for_each_channel = [&] {
    return builder.constant(is_first ? Shape{8, 1, 1} : Shape{8});
  };
  ValueId x = builder.input({1, 6, 5, 3});
  if (is_first) x = builder.node(Transpose{{0, 3, 1, 2}}, {x});
  x = add_conv(builder, x, 8, same_3x3(layout));
  x = builder.node(Binary{Binary::kMul}, {x, for_each_channel()});
  x = builder.node(Binary{Binary::kAdd}, {x, for_each_channel()});
  x = builder.node(Identity{}, {x}, {.min = 0});
  const Shape border = is_first ? Shape{0, 0, 1, 1} : Shape{0, 1, 1, 0};
  ValueId branch = builder.node(Pad{border, border}, {x});
  branch = add_conv(builder, branch, 8, {{3}, {3}, layout});
  x = builder.node(Binary{Binary::kAdd}, {x, branch});
  x = builder.node(Binary{Binary::kPRelu}, {x, for_each_channel()});
  const std::vector<int> image_axes = is_first ? std::vector{2, 3} : std::vector{1, 2};
  ValueId gate = builder.node(Reduce{Reduction::kMean, image_axes}, {x});
  gate = builder.node(Unary{Unary::kSigmoid}, {add_conv(builder, gate, 8, {.layout = layout})});
  x = builder.node(Binary{Binary::kMul}, {gate, x});
  x = builder.node(Concat{channel_axis}, {x, builder.node(Slice{channel_axis, 2, 4}, {branch})});
  x = builder.node(Softmax{channel_axis}, {x});
  x = builder.node(Pool{Reduction::kMax, {{2, 2}, {2, 2}, layout}}, {x});
  return builder.finish({builder.dense(builder.node(Reshape{{1, 72}}, {x}), 5)});
}

TEST(Layout, ANetworkAndItsChannelsLastTwinEndWithTheSameNodes) {
  const Graph first = normalized(residual_network(kFirst));
  const Graph last = normalized(residual_network(kLast));
  ASSERT_EQ(operators(first),
            "Conv Conv Add PRelu ReduceMean Conv Sigmoid Mul Slice Concat Softmax MaxPool Reshape "
            "Dense");
  ASSERT_EQ(operators(last), operators(first));
  for (size_t i = 0; i < first.nodes.size(); ++i) {
    EXPECT_TRUE(first.nodes[i].op == last.nodes[i].op) << describe(first, first.nodes[i]);
    EXPECT_EQ(first[first.nodes[i].output].shape, last[last.nodes[i].output].shape);
  }
}

TEST(Layout, SavingTransposesOnlyTheInput) {
  const Case test = residual_network(kLast);
  const Graph graph = normalize(test.graph);
  EXPECT_EQ(operators(walk(saving_passes(), graph, test.inputs)), "Transpose " + operators(graph));
}

TEST(Layout, OneDimensionalConvolutionsLoseTheirReshapes) {
  CaseBuilder builder = float_builder();
  ValueId x = builder.input({1, 4, 9});
  for (int layer = 0; layer < 3; ++layer) {
    x = builder.node(Reshape{{1, 4, 1, 9}}, {x});
    x = add_conv(builder, x, 4, {{}, same_3x3().x, kFirst});
    x = builder.node(Reshape{{1, 4, 9}}, {x});
    x = builder.node(Binary{Binary::kMul}, {x, builder.constant({4, 1})});
    x = builder.node(Identity{}, {x}, {.min = 0});
  }
  x = builder.node(Reduce{Reduction::kMean, {2}}, {x});
  EXPECT_EQ(operators(normalized(builder.finish({x}))),
            "Transpose Reshape Conv Conv Conv ReduceMean Reshape");
}

TEST(Layout, AChannelShuffleMovesOnlyChannels) {
  CaseBuilder builder = float_builder();
  ValueId x = add_conv(builder, builder.input({1, 1, 4, 5}), 6, same_3x3(kFirst));
  x = builder.node(Reshape{{1, 2, 3, 4, 5}}, {x});
  x = builder.node(Transpose{{0, 2, 1, 3, 4}}, {x});
  x = builder.node(Reshape{{1, 6, 4, 5}}, {x});
  const Graph graph = normalized(builder.finish({add_conv(builder, x, 1, same_3x3(kFirst))}));
  ASSERT_EQ(operators(graph), "Reshape Conv Reshape Transpose Reshape Conv Reshape");
  EXPECT_EQ(graph.nodes[3].as<Transpose>()->permutation, (std::vector{0, 1, 3, 2}));
}

TEST(Layout, AFreeBatchIsNotAnAxisOfSize1) {
  Graph graph;
  graph.outputs = {graph.add_node("y", Transpose{{1, 0}}, {graph.add_input("x", {1, 5})})};
  EXPECT_EQ(operators(normalize(graph)), "Reshape");
  graph.has_free_batch = true;
  EXPECT_EQ(operators(normalize(graph)), "Transpose");
}

/// Chains of rearrangements around windows. Axis 0 of the input is free, and wanders.
class Shuffler {
 public:
  explicit Shuffler(uint64_t seed) : builder_(float_builder(seed)) {}

  Graph build() {
    ValueId x = builder_.input({1, builder_.integer(1, 4), builder_.integer(1, 3), 6});
    builder_.graph.has_free_batch = true;
    for (int step = 0; step < 10; ++step) {
      if (builder_.chance(0.1)) builder_.graph.outputs.push_back(x);
      x = next(x);
    }
    builder_.graph.outputs.push_back(x);
    return builder_.graph;
  }

 private:
  ValueId next(ValueId x) {
    const Shape shape = builder_.shape(x);
    const int rank = static_cast<int>(shape.size());
    const int axis = static_cast<int>(builder_.integer(0, rank - 1));
    const int64_t choice = builder_.integer(0, 9);
    if (choice < 2) return transposed(x);
    if (choice < 4) return reshaped(x, axis);
    if (choice < 6 && rank == 4 && batch_axis_ == 0)
      return add_conv(builder_, x, builder_.integer(1, 4),
                      same_3x3(builder_.pick({kFirst, kLast})));
    if (axis == batch_axis_) return builder_.node(Binary{Binary::kAdd}, {x, x});
    if (choice < 7) return builder_.node(Concat{axis}, {x, builder_.node(Slice{axis, 0, 1}, {x})});
    if (choice < 8) {
      const ValueId mean = builder_.node(Reduce{Reduction::kMean, {axis}}, {x});
      return builder_.node(Binary{Binary::kAdd}, {mean, x});
    }
    Shape sizes(rank - axis, 1);
    sizes[0] = shape[axis];
    if (choice < 9) return builder_.node(Binary{Binary::kMul}, {x, builder_.constant(sizes)});
    Shape cells(rank);
    cells[axis] = 1;
    return builder_.node(Pad{cells, Shape(rank)}, {x});
  }

  ValueId transposed(ValueId x) {
    std::vector<int> order(builder_.shape(x).size());
    std::iota(order.begin(), order.end(), 0);
    std::span moved = std::span(order).subspan(builder_.chance(0.7) ? 1 : 0);
    builder_.random.shuffle(moved);
    batch_axis_ = static_cast<int>(std::ranges::find(order, batch_axis_) - order.begin());
    return builder_.node(Transpose{order}, {x});
  }

  /// Merges the axis with the next one, or splits it.
  ValueId reshaped(ValueId x, int axis) {
    Shape shape = builder_.shape(x);
    if (axis + 1 < std::ssize(shape) && (shape.size() > 4 || builder_.chance(0.4))) {
      shape[axis] *= shape[axis + 1];
      shape.erase(shape.begin() + axis + 1);
      batch_axis_ -= batch_axis_ > axis ? 1 : 0;
    } else if (shape.size() < 6) {
      const int64_t factor = shape[axis] % 2 == 0 ? 2 : 1;
      shape[axis] /= factor;
      shape.insert(shape.begin() + axis + 1, factor);
      batch_axis_ += batch_axis_ > axis ? 1 : 0;
    }
    shape[batch_axis_] = -1;
    return builder_.node(Reshape{shape}, {x});
  }

  CaseBuilder builder_;
  int batch_axis_ = 0;
};

TEST(Layout, RandomRearrangementsGiveTheSameResultsAtAnotherBatchSize) {
  for (uint64_t seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    const Graph graph = Shuffler(seed).build();
    const Graph larger = with_batch(graph, 3);
    const std::vector inputs = {float_builder().some_values(larger[graph.inputs[0]].shape, {})};
    const std::vector<Tensor> expected = run_reference(larger, inputs);
    const Graph last = normalize(graph);
    for (const Graph& rewritten : {last, optimize(last), to_channels_first(last)}) {
      EXPECT_TRUE(agree(expected, run_reference(with_batch(rewritten, 3), inputs)))
          << "seed " << seed << "\n"
          << to_string(graph) << "became\n"
          << to_string(rewritten);
    }
  }
}

}  // namespace
}  // namespace dunnock::testing
