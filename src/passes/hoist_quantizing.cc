#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

bool can_follow_quantizing(Rewriter& rewriter, const Node* node) {
  if (node == nullptr || !selects_values(*node)) return false;
  const Graph& graph = rewriter.graph();
  const Value& input = graph[node->inputs[0]];
  // Each of a tensor's slices would otherwise quantize the whole of it.
  const bool adds_work =
      !rewriter.is_private(node->inputs[0]) && graph[node->output].size() < input.size();
  return is_float32(input) && !adds_work && !is_dequantize(graph, rewriter.writer(node->inputs[0]));
}

void hoist_above_selections(Rewriter& rewriter, Node& node) {
  if (!is_quantize(rewriter.graph(), &node)) return;
  std::vector<Node> selections;
  ValueId id = node.inputs[0];
  while (can_follow_quantizing(rewriter, rewriter.private_writer(id)))
    id = selections.emplace_back(*rewriter.writer(id)).inputs[0];
  if (selections.empty()) return;

  const Encoding encoding = rewriter.graph()[node.output].encoding;
  id = rewriter.add(node.name, Identity{}, {id}, encoding);
  for (auto selection = selections.rbegin(); selection != selections.rend(); ++selection)
    id = rewriter.add_like(*selection, {id}, encoding);
  // What remains of the node is its clamp.
  node.inputs = {id};
}

}  // namespace

void hoist_quantizing(Graph& graph) { Rewriter::apply(graph, hoist_above_selections); }

}  // namespace dunnock
