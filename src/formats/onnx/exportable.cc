#include "formats/onnx/exportable.h"

#include "core/error.h"
#include "formats/constants.h"
#include "formats/free_batch.h"

namespace dunnock::onnx {
namespace {

/// Gemm takes only matrices, and MatMul has no bias to keep in int32.
Graph with_dense_on_matrices(Graph graph) {
  const Graph other = at_another_batch(graph);
  for (const Node& node : std::exchange(graph.nodes, {})) {
    const Value output = graph[node.output];
    if (!node.is<Dense>() || output.shape.size() == 2) {
      graph.nodes.push_back(node);
      continue;
    }
    std::vector<ValueId> inputs = node.inputs;
    inputs[0] = graph.add_node(node.name + "/rows", Reshape{{-1, graph[inputs[0]].shape.back()}},
                               {inputs[0]});
    const ValueId product = graph.add_node(node.name, Dense{}, inputs, output.encoding, node.clamp);
    graph[product].name = output.name + "/rows";
    const std::optional<Reshape> restore =
        reshape_to_either(output.shape, other[node.output].shape);
    if (!restore) refuse("node '{}' has the batch on two axes, and cannot be saved", node.name);
    graph.nodes.push_back({node.name + "/restore", *restore, {product}, node.output});
  }
  return graph;
}

bool has_signed_codes(const Value& value) {
  return value.is_quantized() && value.encoding.dtype == DType::kInt8;
}

/// The same real values, with 128 added to codes and zero points.
Value with_unsigned_codes(Value value) {
  value.encoding.dtype = DType::kUint8;
  for (int32_t& zero_point : value.encoding.zero_points) zero_point += 128;
  if (!value.is_constant()) return value;
  Tensor codes(DType::kUint8, value.shape, value.constant->bytes());
  for (uint8_t& code : codes.values<uint8_t>()) code ^= 0x80;
  return constant_value(value.name, std::move(codes), value.encoding);
}

/// On x86, ONNX Runtime computes in float wherever int8 activations have two readers, which is in
/// every residual block. It fuses uint8 ones. Inputs, outputs and weights stay as they are.
Graph with_unsigned_activations(Graph graph) {
  const Uses uses(graph);
  std::map<ValueId, ValueId> twins;
  const auto twin_of = [&](ValueId id) {
    const auto [found, is_new] = twins.emplace(id, graph.values.size());
    if (is_new) graph.values.push_back(with_unsigned_codes(graph[id]));
    return found->second;
  };
  const auto add_conversion = [&](ValueId edge, bool is_input) {
    const ValueId twin = twin_of(edge);
    graph[twin].name += "/uint8";
    graph.nodes.push_back(
        {graph[twin].name, Identity{}, {is_input ? edge : twin}, is_input ? twin : edge});
  };

  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (const ValueId input : graph.inputs) {
    if (has_signed_codes(graph[input])) add_conversion(input, true);
  }
  for (Node& node : nodes) {
    const bool has_weights = node.is<Conv>() || node.is<Dense>() || node.is<Recurrent>() ||
                             !graph[node.output].is_quantized();
    for (ValueId& input : node.inputs) {
      if (has_signed_codes(graph[input]) && !(has_weights && graph[input].is_constant()))
        input = twin_of(input);
    }
    const ValueId output = node.output;
    if (has_signed_codes(graph[output])) node.output = twin_of(output);
    graph.nodes.push_back(node);
    if (node.output != output && uses.is_output[output]) add_conversion(output, false);
  }
  return graph;
}

}  // namespace

Graph exportable(Graph graph) {
  return with_unsigned_activations(with_dense_on_matrices(std::move(graph)));
}

Graph at_another_batch(const Graph& graph) {
  return graph.has_free_batch ? with_batch(graph, 2 * graph[graph.inputs[0]].shape[0]) : graph;
}

}  // namespace dunnock::onnx
