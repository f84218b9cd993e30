#include <unordered_map>

#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

bool changes_nothing(const Graph& graph, const Node& node) {
  if (!is_plain(graph, node)) return false;
  if (node.is<Pad>()) return graph[node.inputs[0]].shape == graph[node.output].shape;
  return node.is<Identity>() || (node.is<Concat>() && node.inputs.size() == 1);
}

}  // namespace

void remove_no_ops(Graph& graph) {
  std::unordered_map<ValueId, ValueId> last_conversions;
  Rewriter::apply(graph, [&](Rewriter& rewriter, Node& node) {
    const Encoding& encoding = graph[node.output].encoding;
    if (encoding.is_quantized() && encoding.codes(node.clamp) == encoding.codes()) node.clamp = {};
    if (changes_nothing(graph, node)) return rewriter.replace_with(node.inputs[0]);
    if (!node.is<Identity>()) return;

    ValueId& last = last_conversions.try_emplace(node.inputs[0], node.output).first->second;
    if (last != node.output && graph[last].encoding == encoding &&
        rewriter.writer(last)->clamp == node.clamp) {
      return rewriter.replace_with(last);
    }
    last = node.output;
  });
}

}  // namespace dunnock
