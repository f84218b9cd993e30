#include <optional>

#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

/// Whether its kernel visits each result anyway, so that a clamp costs nothing there.
bool takes_clamp(const Graph& graph, const Node& node) {
  const Value& output = graph[node.output];
  if (!is_float32(output) && !output.is_quantized()) return false;
  if (node.is<Identity>()) return !is_dequantize(graph, &node);
  return has_weights(node) || node.is<MatMul>() || node.is<Unary>() || node.is<Binary>() ||
         node.is<Pool>() || node.is<Reduce>();
}

}  // namespace

void fuse_clamps(Graph& graph) {
  // For each value, the earlier value on whose writer a clamp has the same effect.
  std::vector<std::optional<ValueId>> hosts(graph.values.size());
  Rewriter::apply(graph, [&](Rewriter& rewriter, Node& node) {
    const ValueId input = node.inputs[0];
    const std::optional<ValueId> host = rewriter.is_private(input) ? hosts[input] : std::nullopt;
    if (host && node.is<Identity>() && graph[input].encoding == graph[node.output].encoding) {
      Clamp& clamp = rewriter.writer(*host)->clamp;
      clamp = composed(clamp, node.clamp);
      rewriter.replace_with(input);
    } else if (host && selects_values(node) && !node.is<Pad>() && is_plain(graph, node)) {
      hosts[node.output] = host;
    } else if (takes_clamp(graph, node)) {
      hosts[node.output] = node.output;
    }
  });
}

}  // namespace dunnock
