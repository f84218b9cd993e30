#include "formats/free_batch.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "core/files.h"

namespace dunnock {
namespace {

constexpr int64_t kSecondBatch = 7;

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

}  // namespace

std::optional<Reshape> reshape_to_either(Shape a, const Shape& b) {
  if (a.size() != b.size()) return std::nullopt;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] != b[axis]) a[axis] = -1;
  }
  if (std::count(a.begin(), a.end(), -1) > 1) return std::nullopt;
  return Reshape{std::move(a)};
}

Graph import_with_free_batch(const std::function<Graph(int64_t batch)>& import) {
  Graph graph = import(1);
  try {
    free_the_batch(graph, import(kSecondBatch));
  } catch (const Error&) {
    // Many files declare a free batch and then reshape to a batch of 1.
    return graph;
  }
  return graph;
}

void refuse_free_size(const Shape& declared) {
  std::vector<std::string> sizes;
  for (const int64_t size : declared) sizes.push_back(size < 0 ? "?" : std::to_string(size));
  refuse(
      "its shape is [{}], but only the batch, on axis 0, may be free; export the model with "
      "the other sizes fixed",
      fmt::join(sizes, ","));
}

}  // namespace dunnock
