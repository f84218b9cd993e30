#include <algorithm>

#include "passes/passes.h"

namespace dunnock {
namespace {

bool is_unsigned(const Value& value) {
  return value.is_quantized() && value.encoding.dtype == DType::kUint8;
}

void make_signed(Value& value) {
  value.encoding.dtype = DType::kInt8;
  const int middle = value.encoding.is_four_bit ? 8 : 128;
  for (int32_t& zero_point : value.encoding.zero_points) zero_point -= middle;
  if (!value.is_constant()) return;
  Tensor codes(DType::kInt8, value.shape, value.constant->bytes());
  for (int8_t& code : codes.values<int8_t>()) code = static_cast<int8_t>(code - middle);
  value.constant = std::make_shared<const Tensor>(std::move(codes));
}

/// Puts a uint8 copy in the place of an input or output, and returns the node between the two.
Node detach_edge(Graph& graph, ValueId& edge, bool is_input) {
  const ValueId inner = edge;
  edge = static_cast<ValueId>(graph.values.size());
  graph.values.push_back(graph[inner]);
  graph[edge].constant = nullptr;
  graph[inner].name += "/int8";
  if (is_input) return {graph[inner].name, Identity{}, {edge}, inner};
  return {graph[edge].name, Identity{}, {inner}, edge};
}

}  // namespace

void make_codes_signed(Graph& graph) {
  const size_t inner_count = graph.values.size();
  std::vector<Node> nodes;
  for (ValueId& output : graph.outputs) {
    if (is_unsigned(graph[output])) graph.nodes.push_back(detach_edge(graph, output, false));
  }
  for (ValueId& input : graph.inputs) {
    if (is_unsigned(graph[input])) nodes.push_back(detach_edge(graph, input, true));
  }
  graph.nodes.insert(graph.nodes.begin(), nodes.begin(), nodes.end());
  for (Value& value : std::span(graph.values).first(inner_count)) {
    if (is_unsigned(value)) make_signed(value);
  }
}

}  // namespace dunnock
