#include "dunnock/inspect.h"

#include <fmt/core.h>

#include "formats/nibbles.h"
#include "graph/print.h"
#include "passes/layer_names.h"
#include "passes/traits.h"
#include "workflows/model_state.h"
#include "workflows/narrow_weights.h"

namespace dunnock {
namespace {

bool computes(const Graph& graph, const Node& node) {
  if (node.is<Identity>()) return !node.clamp.is_open() && !is_dequantize(graph, &node);
  return node.is<Pool>() || node.is<Reduce>() || (!selects_values(node) && !node.is<Concat>());
}

/// Blocks have so many scales that they count: each as a float16, beside its zero point.
int64_t constant_bytes(const Value& constant) {
  const Encoding& encoding = constant.encoding;
  if (!encoding.has_blocks()) return constant.bytes();
  const auto blocks = std::ssize(encoding.scales);
  return (encoding.is_four_bit ? nibble_bytes(constant.size() + blocks)
                               : constant.bytes() + blocks) +
         2 * blocks;
}

/// For a layer whose output's type does not tell those of its weights.
std::string weights_remark(const Graph& graph, const Node& node) {
  if (!has_narrow_weights(graph, node)) return {};
  const Encoding& weights = graph[node.inputs[1]].encoding;
  return fmt::format(" weights={}", weights.is_four_bit ? "int4" : name_of(weights.dtype));
}

}  // namespace

std::vector<LayerInfo> layers_of(const Graph& graph) {
  std::vector<std::string> names = layer_names(graph);
  std::vector<bool> is_counted(graph.values.size());
  std::vector<LayerInfo> layers;
  for (const Node& node : graph.nodes) {
    LayerInfo layer{
        .name = std::move(names[layers.size()]),
        .node_name = node.name,
        .operator_name = std::string(operator_name(graph, node)),
        .description = describe(graph, node) + weights_remark(graph, node),
        .output = info_of(graph[node.output]),
        .macs = mac_count(graph, node),
        .is_float = computes(graph, node) &&
                    is_float32(graph[node.is<Recurrent>() ? node.inputs[0] : node.output])};
    for (const ValueId input : node.inputs) {
      if (graph[input].is_constant() && !is_counted[input])
        layer.weight_bytes += constant_bytes(graph[input]);
      is_counted[input] = true;
    }
    layers.push_back(std::move(layer));
  }
  return layers;
}

Inspection inspect(const Model& model) {
  const ModelState& state = model.state();
  Inspection inspection{.layers = layers_of(state.graph()),
                        .ram_bytes = state.engine().arena_bytes()};
  for (const LayerInfo& layer : inspection.layers) {
    inspection.macs += layer.macs;
    inspection.weight_bytes += layer.weight_bytes;
    if (layer.is_float) inspection.float_layers.push_back(layer.name);
  }
  for (const Node& node : state.optimized().nodes)
    inspection.live_macs += mac_count(state.optimized(), node);
  for (const Node& node : state.graph().nodes) {
    if (computes(state.graph(), node) && state.graph()[node.output].is_quantized())
      inspection.is_quantized = true;
  }
  if (!inspection.is_quantized) inspection.float_layers.clear();
  return inspection;
}

}  // namespace dunnock
