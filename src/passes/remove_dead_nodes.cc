#include <vector>

#include "passes/passes.h"

namespace dunnock {

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> is_needed(graph.values.size());
  for (const ValueId output : graph.outputs) is_needed[output] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!is_needed[node->output]) continue;
    for (const ValueId input : node->inputs) is_needed[input] = true;
  }
  std::erase_if(graph.nodes, [&](const Node& node) { return !is_needed[node.output]; });
}

}  // namespace dunnock
