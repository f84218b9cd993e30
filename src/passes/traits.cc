#include "passes/traits.h"

#include <algorithm>

namespace dunnock {

bool is_quantize(const Graph& graph, const Node* node) {
  return node != nullptr && node->is<Identity>() && is_float32(graph[node->inputs[0]]) &&
         is_int8(graph[node->output]);
}

bool is_dequantize(const Graph& graph, const Node* node) {
  return node != nullptr && node->is<Identity>() && is_int8(graph[node->inputs[0]]) &&
         is_float32(graph[node->output]);
}

bool selects_values(const Node& node) {
  if (const Pool* pool = node.as<Pool>()) return pool->reduction == Reduction::kMax;
  if (const Reduce* reduce = node.as<Reduce>())
    return reduce->reduction == Reduction::kMax || reduce->reduction == Reduction::kMin;
  return node.is<Identity>() || node.is<Reshape>() || node.is<Transpose>() || node.is<Slice>() ||
         node.is<Gather>() || node.is<Pad>();
}

FunctionFacts::Kind kind_of_function(const Node& node) {
  if (const Unary* unary = node.as<Unary>()) return unary->facts().kind;
  return node.is<Binary>() ? node.as<Binary>()->facts().kind : FunctionFacts::kGentle;
}

bool is_embedding(const Graph& graph, const Node& node) {
  constexpr int64_t kShortestRow = 8;
  const Value& table = graph[node.inputs[0]];
  return node.op == Op{Lookup{0}} && table.is_constant() && !table.is_plain_integer() &&
         table.size() > 0 && table.size() >= kShortestRow * table.shape[0];
}

bool is_plain(const Graph& graph, const Node& node) {
  return node.clamp.is_open() && graph[node.inputs[0]].encoding == graph[node.output].encoding;
}

Clamp composed(const Clamp& first, const Clamp& second) {
  return {std::clamp(first.min, second.min, second.max),
          std::clamp(first.max, second.min, second.max)};
}

std::optional<double> scalar_of(const Value& value) {
  if (!value.is_constant() || value.size() != 1) return std::nullopt;
  return reals_of(*value.constant, value.encoding)[0];
}

std::vector<Shape> shapes_at_another_batch(const Graph& graph) {
  Graph other = graph;
  if (graph.has_free_batch && !graph.inputs.empty())
    other = with_batch(std::move(other), graph[graph.inputs[0]].shape.at(0) + 1);
  std::vector<Shape> shapes;
  shapes.reserve(other.values.size());
  for (Value& value : other.values) shapes.push_back(std::move(value.shape));
  return shapes;
}

}  // namespace dunnock
