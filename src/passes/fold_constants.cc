#include "graph/reference.h"
#include "passes/passes.h"

namespace dunnock {

void fold_constants(Graph& graph) {
  std::vector<Node> remaining;
  for (Node& node : graph.nodes) {
    if (!fold_if_constant(graph, node)) remaining.push_back(std::move(node));
  }
  graph.nodes = std::move(remaining);
}

}  // namespace dunnock
