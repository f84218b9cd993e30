#include <cmath>

#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

/// Zero is the one number that every encoding has a code for.
bool gives_only_its_inputs_codes(const Node& node) {
  const auto is_exact = [](float bound) { return bound == 0 || std::isinf(bound); };
  return selects_values(node) && is_exact(node.clamp.min) && is_exact(node.clamp.max) &&
         (!node.is<Pad>() || node.as<Pad>()->value == 0);
}

}  // namespace

void sink_dequantizing(Graph& graph) {
  const Uses uses(graph);
  std::vector<bool> is_quantized_next(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (is_quantize(graph, &node) && uses.sole_reader(node.inputs[0]) != Uses::kNone)
      is_quantized_next[node.inputs[0]] = true;
  }

  Rewriter::apply(graph, [&](Rewriter& rewriter, Node& node) {
    const Node* source = rewriter.writer(node.inputs[0]);
    if (!is_dequantize(graph, source) || !source->clamp.is_open()) return;
    // Codes have the order of their values.
    if (node.is<TopIndices>()) node.inputs = source->inputs;
    if (!is_float32(graph[node.output]) || !gives_only_its_inputs_codes(node) ||
        is_quantized_next[node.output]) {
      return;
    }
    const ValueId codes = source->inputs[0];
    const ValueId selected = rewriter.add_like(node, {codes}, graph[codes].encoding);
    node = {node.name + "/dequantize", Identity{}, {selected}, node.output};
  });
}

}  // namespace dunnock
