#include "passes/quantizer/bias_correction.h"

#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "passes/traits.h"

namespace dunnock {
namespace {

/// For each tap, the share of the outputs for which it falls in the image and not in the padding.
std::vector<double> tap_shares(const Graph& graph, const Node& node) {
  if (!node.is<Conv>()) return {1};
  const Window& window = node.as<Conv>()->window;
  const ImageShape input = ImageShape::of(graph[node.inputs[0]].shape);
  const ImageShape output = ImageShape::of(graph[node.output].shape);
  const double pixel_share = 1 / static_cast<double>(output.batch * output.height * output.width);
  std::vector<double> shares(window.taps());
  for_each_pixel(output, [&](int64_t, int64_t y, int64_t x) {
    window.for_each_tap(input, y, x, [&](int64_t tap, auto...) { shares[tap] += pixel_share; });
  });
  return shares;
}

/// For each row of weights, its mean result on inputs with these means, without the bias.
template <typename Weight>
std::vector<double> mean_results(const Graph& graph, const Node& node,
                                 std::span<const Weight> weights,
                                 const std::vector<double>& input_means) {
  const Shape& shape = graph[node.inputs[1]].shape;
  const std::vector<double> shares = tap_shares(graph, node);
  const int64_t depth = shape.back();
  const int64_t rows_in_group = shape[0] / (node.is<Conv>() ? node.as<Conv>()->groups : 1);
  std::vector<double> results(shape[0]);
  const Weight* tap = weights.data();
  for (int64_t row = 0; row < shape[0]; ++row) {
    const double* means = input_means.data() + row / rows_in_group * depth;
    for (const double share : shares) {
      // It may add in any order, which is several times as fast.
      results[row] += share * std::transform_reduce(tap, tap + depth, means, 0.0);
      tap += depth;
    }
  }
  return results;
}

}  // namespace

void correct_bias(const Graph& graph, const Node& node, const Tensor& original,
                  const ChannelStats& input, Tensor& bias) {
  if (input.size() == 0) return;
  std::vector<double> means;
  for (size_t channel = 0; channel < input.size(); ++channel) means.push_back(input.mean(channel));
  const Value& weights = graph[node.inputs[1]];
  const auto wanted = mean_results(graph, node, original.values<float>(), means);
  const auto steps = mean_results(graph, node, weights.constant->values<int8_t>(), means);
  for (int64_t row = 0; row < bias.size(); ++row)
    bias.set(row, bias.get(row) + wanted[row] - steps[row] * weights.encoding.scale(row));
}

void take_out_of_bias(Graph& graph, Node& node, const std::vector<double>& input_errors) {
  if (is_float32(graph[node.output])) {
    const Tensor weights = float_values(graph[node.inputs[1]]);
    const std::vector<double> errors =
        mean_results(graph, node, weights.values<float>(), input_errors);
    Tensor bias = float_values(graph[node.inputs[2]]);
    for (int64_t row = 0; row < bias.size(); ++row) bias.set(row, bias.get(row) - errors[row]);
    node.inputs[2] = graph.add_constant(graph[node.inputs[2]].name, std::move(bias));
    return;
  }
  const std::vector<double> errors =
      mean_results(graph, node, graph[node.inputs[1]].constant->values<int8_t>(), input_errors);
  const double input_scale = graph[node.inputs[0]].encoding.scale();
  Tensor units = *graph[node.inputs[2]].constant;
  for (int64_t row = 0; row < units.size(); ++row) {
    if (graph[node.inputs[1]].encoding.zero_point(row) == 0)
      units.set(row, units.get(row) - std::nearbyint(errors[row] / input_scale));
  }
  node.inputs[2] = graph.add_constant(graph[node.inputs[2]].name, std::move(units));
}

}  // namespace dunnock
