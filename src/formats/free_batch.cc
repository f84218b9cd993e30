#include "formats/free_batch.h"

#include <algorithm>

#include "core/files.h"

namespace dunnock {
namespace {

/// The operator that gives both nodes, if there is one.
std::optional<Op> common_op(const Node& a, const Node& b) {
  if (a.inputs != b.inputs || a.output != b.output || a.clamp != b.clamp) return std::nullopt;
  if (a.op == b.op) return a.op;
  if (!a.is<Reshape>() || !b.is<Reshape>()) return std::nullopt;
  return reshape_to_either(a.as<Reshape>()->shape, b.as<Reshape>()->shape);
}

bool hold_the_same(const Value& a, const Value& b) {
  if (a.encoding != b.encoding || a.is_constant() != b.is_constant()) return false;
  if (a.constant == b.constant) return true;
  return a.shape == b.shape && as_chars(a.constant->bytes()) == as_chars(b.constant->bytes());
}

}  // namespace

std::optional<Reshape> reshape_to_either(Shape a, const Shape& b) {
  if (a.size() != b.size()) return std::nullopt;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] != b[axis]) a[axis] = -1;
  }
  if (std::count(a.begin(), a.end(), -1) > 1) return std::nullopt;
  return Reshape{std::move(a)};
}

void free_the_batch(Graph& graph, const Graph& other) {
  if (!graph.first_state.empty() || graph.nodes.size() != other.nodes.size() ||
      !std::equal(graph.values.begin(), graph.values.end(), other.values.begin(),
                  other.values.end(), hold_the_same)) {
    return;
  }
  std::vector<Node> nodes = graph.nodes;
  for (size_t i = 0; i < nodes.size(); ++i) {
    std::optional<Op> op = common_op(nodes[i], other.nodes[i]);
    if (!op) return;
    nodes[i].op = std::move(*op);
  }
  graph.nodes = std::move(nodes);
  graph.has_free_batch = true;
}

}  // namespace dunnock
