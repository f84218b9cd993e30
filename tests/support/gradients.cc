#include "tests/support/gradients.h"

#include <algorithm>
#include <cmath>

namespace dunnock::testing {
namespace {

using training::Deltas;
using training::State;
using training::TrainedLayer;

/// The real number that a step of each channel's weights, or of its bias, stands for.
double unit_of(const Graph& graph, const Node& node, int input, int64_t channel) {
  const double scale = graph[node.inputs[1]].encoding.scale(channel);
  return input == 1 ? scale : scale * graph[node.inputs[0]].encoding.scale();
}

int64_t largest_pending(const State& state, const Deltas& deltas) {
  int64_t largest = 0;
  for (const int32_t pending : std::span(state.at<int32_t>(deltas.pending_offset), deltas.count))
    largest = std::max<int64_t>(largest, std::abs(pending));
  return largest;
}

}  // namespace

Graph float_twin(const Graph& graph) {
  Graph twin = graph;
  for (Value& value : twin.values) {
    if (value.is_constant())
      value.constant = std::make_shared<Tensor>(dequantized(*value.constant, value.encoding));
    value.encoding = {};
  }
  for (Node& node : twin.nodes) {
    node.clamp = {};
    if (!node.is<Conv>() && !node.is<Dense>()) continue;
    const Tensor& codes = *graph[node.inputs[2]].constant;
    Tensor bias(DType::kFloat32, codes.shape());
    for (int64_t i = 0; i < bias.size(); ++i)
      bias.set(i, codes.get(i) * unit_of(graph, node, 2, i));
    twin[node.inputs[2]].constant = std::make_shared<Tensor>(std::move(bias));
  }
  return twin;
}

Graph measured_gradients(const training::TrainingGraph& graph, std::span<const Tensor> inputs,
                         training::Lesson lesson) {
  State settled(graph.layout);
  lesson.rate = 0;
  for (int step = 0; step < 6; ++step) reference_step(graph, settled, inputs, lesson);

  // Each tensor is read at a rate that gives its updates many bits, and saturates none.
  std::map<int, State> by_exponent;
  const auto state_for = [&](const Deltas& deltas, int bits) {
    for (int exponent = -12, tries = 0; true; ++tries) {
      const auto [found, is_new] = by_exponent.emplace(exponent, settled);
      lesson.rate = std::ldexp(1.0F, exponent);
      if (is_new) reference_step(graph, found->second, inputs, lesson);
      const int excess = firmware::bit_length(largest_pending(found->second, deltas)) - bits;
      if (std::abs(excess) <= 2 || tries == 4) return found;
      exponent -= (excess + (excess > 0 ? 2 : -2)) / 4 * 4;
    }
  };

  Graph twin = float_twin(graph.forward);
  for (const TrainedLayer& layer : graph.layers) {
    const Node& node = graph.forward.nodes[layer.node];
    for (const int input : {1, 2}) {
      const Deltas& deltas = input == 1 ? layer.weights : layer.biases;
      const auto& [exponent, state] = *state_for(deltas, input == 1 ? 20 : 16);
      const int step_bits =
          input == 1 ? -firmware::fraction_bits(deltas.element_bytes) : layer.bias_shift;
      Tensor gradient(DType::kFloat32, twin[node.inputs[input]].shape);
      for (int64_t i = 0; i < deltas.count; ++i) {
        const double move =
            std::ldexp(state.at<int32_t>(deltas.pending_offset)[i],
                       step_bits - firmware::kPendingBits) *
            unit_of(graph.forward, node, input, i / (deltas.count / layer.biases.count));
        gradient.set(i, -std::ldexp(move, -exponent) / deltas.damping);
      }
      twin[node.inputs[input]].constant = std::make_shared<Tensor>(std::move(gradient));
    }
  }
  return twin;
}

}  // namespace dunnock::testing
