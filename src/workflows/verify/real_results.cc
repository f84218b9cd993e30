#include "workflows/verify/real_results.h"

#include <algorithm>
#include <cmath>

#include "graph/reference.h"
#include "passes/traits.h"
#include "workflows/verify/inputs.h"

namespace dunnock {
namespace {

/// Converters drop a ReLU or ReLU6 whose bounds are the ends of the output's codes.
Clamp with_implied_activation(Clamp clamp, const Encoding& output) {
  const CodeRange codes = output.codes();
  if (output.zero_point() != codes.lowest) return clamp;
  clamp.min = std::clamp(0.0F, clamp.min, clamp.max);
  if (std::abs(6 / output.scale() - static_cast<float>(codes.highest - codes.lowest)) < 1) {
    clamp.max = std::clamp(6.0F, clamp.min, clamp.max);
  }
  return clamp;
}

}  // namespace

Graph without_rounding(Graph graph) {
  const Graph original = graph;
  for (Node& node : graph.nodes) {
    if (node.is<Recurrent>()) {
      // With float weights it has no integer form.
      ValueId& weights = node.inputs[Recurrent::kHiddenWeights];
      weights = graph.add_constant("weights", float_values(original[weights]));
    }
    if (!original[node.output].is_quantized()) continue;
    node.clamp = with_implied_activation(node.clamp, original[node.output].encoding);
    graph[node.output].encoding = {};
    if (!has_weights(node)) continue;

    const Encoding& input = original[node.inputs[0]].encoding;
    const Encoding& weights = original[node.inputs[1]].encoding;
    const Tensor& sums = *original[node.inputs[2]].constant;
    Tensor bias(DType::kFloat32, sums.shape());
    for (int64_t i = 0; i < bias.size(); ++i) {
      bias.set(i, sums.get(i) * input.scale() * weights.scale(i));
    }
    node.inputs[2] = graph.add_constant("bias", std::move(bias));
  }
  return graph;
}

Tensor real_result(const Graph& graph, int node, const std::vector<Tensor>& values) {
  return run_reference(without_rounding(extract(graph, {&node, 1})),
                       inputs_of(graph, node, values))[0];
}

}  // namespace dunnock
