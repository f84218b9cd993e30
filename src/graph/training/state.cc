#include "graph/training/state.h"

namespace dunnock::training {

Graph trained_graph(const TrainingGraph& graph, const State& state) {
  Graph trained = graph.forward;
  for (const TrainedLayer& layer : graph.layers) {
    const Node& node = trained.nodes[layer.node];
    const auto own_copy = [&](ValueId id) {
      const auto copy = std::make_shared<Tensor>(*trained[id].constant);
      trained[id].constant = copy;
      return copy.get();
    };

    const int16_t* bias_delta = state.at<int16_t>(layer.biases.offset);
    for (int32_t& bias : own_copy(node.inputs[2])->values<int32_t>())
      bias = firmware::trained_bias(bias, *bias_delta++, layer.bias_shift);

    if (layer.weights.count == 0) continue;
    const std::span<int8_t> weights = own_copy(node.inputs[1])->values<int8_t>();
    with_delta_type(layer.weights, [&]<typename Delta>(Delta) {
      const auto* delta = state.at<Delta>(layer.weights.offset);
      for (const int32_t index : trained_weight_indices(trained, layer))
        weights[index] = firmware::trained_weight(weights[index], *delta++);
    });
  }
  return trained;
}

}  // namespace dunnock::training
