#include "graph/training/training_graph.h"

#include <algorithm>

#include "graph/integer_forms.h"

namespace dunnock::training {

int32_t TrainingGraph::scaling(const TrainedLayer& layer, int64_t channel) const {
  return uses_qas || layer.node == layers.front().node
             ? firmware::scaling_of(gradients[layer.gradient].gain(channel))
             : 1 << kPlainScalingBits;
}

std::vector<int32_t> trained_weight_indices(const Graph& graph, const TrainedLayer& layer) {
  const Node& node = graph.nodes[layer.node];
  const Shape& shape = graph[node.inputs[1]].shape;
  const int64_t depth = shape.back();
  const int64_t taps = extent(shape, 1, shape.size() - 1);
  const int64_t group_outputs = shape[0] / (graph[node.inputs[0]].shape.back() / depth);
  const std::vector<int32_t>& channels = layer.input_channels;

  std::vector<int32_t> indices;
  for (int64_t output = 0; output < shape[0]; ++output) {
    const int64_t first_input = output / group_outputs * depth;
    const std::span in_group(
        std::lower_bound(channels.begin(), channels.end(), first_input),
        std::lower_bound(channels.begin(), channels.end(), first_input + depth));
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (const int32_t channel : in_group)
        indices.push_back(
            static_cast<int32_t>((output * taps + tap) * depth + channel - first_input));
    }
  }
  return indices;
}

std::vector<Requantization> trained_requantizations(const TrainingGraph& graph,
                                                    const TrainedLayer& layer) {
  const Node& node = graph.forward.nodes[layer.node];
  std::vector<Requantization> channels = channel_requantizations(graph.forward, node);
  const int64_t row = graph.forward[node.inputs[1]].size() / std::ssize(channels);
  const int delta_bytes = layer.weights.element_bytes;
  const int64_t weight_reach = 1 << (8 * delta_bytes - 1 - firmware::fraction_bits(delta_bytes));

  std::vector<int64_t> reach(channels.size(), int64_t{32768} << layer.bias_shift);
  for (const int32_t index : trained_weight_indices(graph.forward, layer))
    reach[index / row] += weight_reach * 255;
  for (int64_t channel = 0; channel < std::ssize(channels); ++channel) {
    if (graph.gradients[layer.gradient].gain(channel) == 0) continue;
    channels[channel].least_sum -= reach[channel];
    channels[channel].greatest_sum += reach[channel];
  }
  return channels;
}

}  // namespace dunnock::training
