// The integer backward pass against derivatives taken forward, by differences in floating point.
#include <cmath>

#include "core/error.h"
#include "core/random.h"
#include "graph/print.h"
#include "graph/reference.h"
#include "graph/training/gradient_rules.h"
#include "passes/training/selection.h"
#include "tests/support/case_builder.h"
#include "tests/support/gradients.h"

namespace dunnock::testing {
namespace {

/// How the loss changes as one constant moves, with rounding taken as the identity.
class Tangents {
 public:
  explicit Tangents(const TrainingCase& test)
      : test_(test),
        graph_(test.graph.forward),
        twin_(float_twin(graph_)),
        codes_(trace_reference(graph_, test.inputs)) {}

  double loss_slope(ValueId constant, const std::vector<double>& direction) {
    tangents_.assign(graph_.values.size(), {});
    tangents_[constant] = direction;
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      const auto moves = [&](ValueId id) { return !tangents_[id].empty(); };
      if (std::ranges::any_of(graph_.nodes[i].inputs, moves))
        visit(graph_.nodes[i], twin_.nodes[i]);
    }
    const ValueId output = test_.graph.objective.output;
    double slope = 0;
    for (int64_t i = 0; i < graph_[output].size(); ++i) {
      const double steps =
          codes_[output].get(i) - std::ldexp(test_.targets[i], -firmware::kTargetBits);
      slope += 2 * steps * graph_[output].encoding.scale() * tangents_[output][i];
    }
    return slope / static_cast<double>(graph_[output].size());
  }

 private:
  Tensor reals(ValueId id) const {
    return graph_[id].is_constant() ? *twin_[id].constant
                                    : dequantized(codes_[id], graph_[id].encoding);
  }

  void visit(const Node& node, const Node& in_float) {
    const bool picks = (node.is<Pool>() && node.as<Pool>()->reduction == Reduction::kMax) ||
                       (node.is<Reduce>() && node.as<Reduce>()->reduction >= Reduction::kMax);
    std::vector<double>& tangent = tangents_[node.output] = node.is<Unary>()
                                                                ? through_function(node)
                                                            : picks ? through_pick(in_float)
                                                                    : through_products(in_float);
    const std::optional<CodeRange> mask = training::mask_of(graph_, node);
    for (int64_t i = 0; mask && i < std::ssize(tangent); ++i) {
      if (codes_[node.output].get(i) <= mask->lowest || codes_[node.output].get(i) >= mask->highest)
        tangent[i] = 0;
    }
  }

  std::vector<double> through_function(const Node& node) const {
    const auto at = [&](double x) {
      return std::clamp<double>(node.as<Unary>()->apply(x).rounded(), node.clamp.min,
                                node.clamp.max);
    };
    const std::vector<double> inputs =
        reals_of(codes_[node.inputs[0]], graph_[node.inputs[0]].encoding);
    std::vector<double> tangent = tangents_[node.inputs[0]];
    for (size_t i = 0; i < inputs.size(); ++i) {
      const double slope = (at(inputs[i] - 1e-7) - at(inputs[i] - 2e-7)) / 1e-7;
      tangent[i] *= std::isfinite(slope) ? slope : 0;
    }
    return tangent;
  }

  /// Each code carries its index, so the result tells which was picked.
  std::vector<double> through_pick(const Node& node) const {
    constexpr int64_t kIndices = 1 << 15;
    const int sign = node.is<Reduce>() && node.as<Reduce>()->reduction == Reduction::kMin ? 1 : -1;
    Tensor keys(DType::kFloat32, graph_[node.inputs[0]].shape);
    for (int64_t i = 0; i < keys.size(); ++i)
      keys.set(i, codes_[node.inputs[0]].get(i) * kIndices + static_cast<double>(sign * i));
    const Tensor picked = evaluate(twin_, node, std::array<const Tensor*, 1>{&keys});
    std::vector<double> tangent(picked.size());
    for (int64_t i = 0; i < picked.size(); ++i)
      tangent[i] =
          tangents_[node.inputs[0]][sign * static_cast<int64_t>(picked.get(i)) & (kIndices - 1)];
    return tangent;
  }

  /// A central difference is exact for sums and products at any step, so it takes a long one.
  std::vector<double> through_products(const Node& node) const {
    double largest = 1e-30;
    for (const ValueId id : node.inputs) {
      for (const double element : tangents_[id]) largest = std::max(largest, std::abs(element));
    }
    const auto moved = [&](double step) {
      std::vector<Tensor> inputs;
      std::vector<const Tensor*> pointers;
      inputs.reserve(node.inputs.size());
      for (const ValueId id : node.inputs) {
        Tensor& input = inputs.emplace_back(reals(id));
        for (int64_t i = 0; i < std::ssize(tangents_[id]); ++i)
          input.set(i, input.get(i) + step * tangents_[id][i]);
        pointers.push_back(&input);
      }
      return reals_of(evaluate(twin_, node, pointers), {});
    };
    const double step = 64 / largest;
    std::vector<double> tangent = moved(step);
    const std::vector<double> behind = moved(-step);
    for (size_t i = 0; i < tangent.size(); ++i) tangent[i] = (tangent[i] - behind[i]) / (2 * step);
    return tangent;
  }

  const TrainingCase& test_;
  const Graph& graph_;
  Graph twin_;
  std::vector<Tensor> codes_;
  std::vector<std::vector<double>> tangents_;
};

/// Returns how many tensors had a gradient. Each narrowing keeps 12 bits under the peak, and so
/// about 8 of a usual element; their errors are independent, and the bound is four deviations.
int check_gradients(const TrainingCase& test, uint64_t seed) {
  const Graph& graph = test.graph.forward;
  const Graph measured = measured_gradients(test.graph, test.inputs, test.lesson(0));
  Tangents tangents(test);
  Random random(seed);
  int checked = 0;
  for (const training::TrainedLayer& layer : test.graph.layers) {
    const Node& node = graph.nodes[layer.node];
    for (const ValueId id : {node.inputs[1], node.inputs[2]}) {
      const Tensor& gradient = *measured[id].constant;
      std::vector<double> direction(gradient.size());
      double slope = 0;
      double squares = 0;
      for (int64_t i = 0; i < gradient.size(); ++i) {
        const int64_t channel = i / (gradient.size() / layer.biases.count);
        // Channels that are nearly dead learn slowly on purpose.
        if (test.graph.gradients[layer.gradient].gain(channel) < 256) continue;
        direction[i] =
            (random.chance(0.5) ? 1.0 : -1.0) * graph[node.inputs[1]].encoding.scale(channel);
        slope += gradient.get(i) * direction[i];
        squares += std::pow(gradient.get(i) * direction[i], 2);
      }
      const double bound = 4 * 0x1p-8 * std::sqrt(layer.gradient * squares);
      EXPECT_NEAR(slope, tangents.loss_slope(id, direction), bound + 1e-12)
          << graph[id].name << ", seed " << seed << "\n"
          << to_string(graph);
      checked += squares > 0 ? 1 : 0;
    }
  }
  return checked;
}

constexpr CaseOptions kTinyCases{.foreign_edges = false,
                                 .max_batch = 1,
                                 .max_size = 9,
                                 .max_elements = 800,
                                 .extreme_channels = false};

TEST(Autodiff, EveryRuleGivesTheDerivative) {
  for (const std::string_view family : kOperatorFamilies) {
    if (family == "MatMul" || family == "Softmax" || family == "Recurrent") continue;
    int passed_through = 0;
    for (uint64_t seed = 0; seed < seed_count(12); ++seed) {
      const auto test = training_case(random_operator(family, seed, kTinyCases), seed, true);
      if (test && check_gradients(*test, seed) >= 4) ++passed_through;
    }
    EXPECT_GT(passed_through, 1) << family;
  }
}

TEST(Autodiff, BranchesAddUpInWholeNetworks) {
  int checked = 0;
  for (uint64_t seed = 0; seed < seed_count(16); ++seed) {
    if (const auto test = training_case(random_network(seed, kTinyCases), seed, true))
      checked += check_gradients(*test, seed);
  }
  EXPECT_GT(checked, 50);
}

/// conv, conv, an operator, dense.
Graph chain_through(const Op& op) {
  CaseBuilder build(1, kTinyCases);
  const ValueId first = build.conv(build.input({1, 4, 4, 8}), 8, {}, 1, {0, 6});
  return build.finish({build.dense(build.node(op, {build.conv(first, 8, {}, 1, {0, 6})}), 3)})
      .graph;
}

TEST(Autodiff, MakesNoGradientThatLeadsOnlyToFrozenLayers) {
  const Graph graph = chain_through(Reduce{Reduction::kMean, {1, 2}});
  const training::TrainingGraph head = training::differentiate(graph, {});
  EXPECT_EQ(head.gradients.size(), 2);
  const training::TrainingGraph sparse = training::differentiate(graph, {.weights = {{1, 0.25}}});
  EXPECT_EQ(sparse.gradients.back().value, graph.nodes[1].output);
  EXPECT_TRUE(sparse.gradients.back().mask);
  EXPECT_EQ(sparse.layers.back().weights.count, 8 * 2);
}

TEST(Autodiff, NamesTheNodeThatStopsAGradient) {
  const Graph graph = chain_through(Softmax{3});
  EXPECT_EQ(training::trainable_layers(graph, Loss::kCrossEntropy), std::vector{3});
  try {
    training::differentiate(graph, {.biases_from = 0});
    FAIL();
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("Softmax node '" + graph.nodes[2].name),
              std::string::npos);
  }
}

}  // namespace
}  // namespace dunnock::testing
