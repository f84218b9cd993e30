#include "cpu/lowering.h"

#include <algorithm>

#include "core/error.h"
#include "cpu/lower_node.h"
#include "graph/reference.h"

namespace dunnock::cpu {
namespace {

/// For what has no kernel. It is right for every node, but slow, and it allocates.
void lower_to_reference(Planner& planner, int index) {
  const Graph part = extract(planner.graph, {&index, 1});
  const Node& node = planner.graph.nodes[index];
  std::vector<ValueId> seen;
  std::vector<Stored> inputs;
  std::vector<BufferId> buffers;
  for (const ValueId id : node.inputs) {
    if (planner.graph[id].is_constant() || std::find(seen.begin(), seen.end(), id) != seen.end())
      continue;
    seen.push_back(id);
    buffers.push_back(
        inputs.emplace_back(planner.read(id, Arrangement::kAny, Access::kExact)).buffer);
  }
  const Stored output = planner.create(node.output, Arrangement::kPlain, Access::kExact);
  buffers.push_back(output.buffer);
  const auto run = [=](const Work& work) {
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < inputs.size(); ++i)
      tensors.push_back(read_stored(inputs[i], work[inputs[i].buffer], part[part.inputs[i]]));
    write_stored(run_reference(part, tensors)[0], part[part.outputs[0]], output,
                 work[output.buffer]);
  };
  planner.add({{"reference"}, run}, buffers);
  planner.complete({index}, output);
}

bool lower_to_kernel(Planner& planner, int index) {
  const Graph& graph = planner.graph;
  const Node& node = graph.nodes[index];
  const auto is_empty = [&](ValueId id) { return graph[id].size() == 0; };
  const auto is_constant = [&](ValueId id) { return graph[id].is_constant(); };
  if (is_empty(node.output) || std::any_of(node.inputs.begin(), node.inputs.end(), is_empty))
    return false;
  if (is_constant(node.inputs[0]) && node.inputs.size() == 1) return false;
  if (node.is<Identity>()) return lower_identity(planner, index);
  if (lower_movement(planner, index)) return true;
  if (node.is<Recurrent>()) return lower_recurrent(planner, index);
  if (!has_kernel_types(graph, node)) return false;
  if (node.is<Conv>() || node.is<Dense>())
    return lower_compact_layer(planner, index) || lower_layer(planner, index);
  if (node.is<MatMul>()) return lower_matmul(planner, index);
  if (lower_normalization(planner, index)) return true;
  if (node.is<Pool>()) return lower_pool(planner, index);
  if (node.is<Reduce>()) return lower_reduce(planner, index);
  if (node.is<Softmax>()) return lower_softmax(planner, index);
  if (node.is<Unary>()) return lower_unary(planner, index);
  if (node.is<Binary>()) return lower_binary(planner, index);
  return false;
}

}  // namespace

bool has_kernel_types(const Graph& graph, const Node& node) {
  const Value& output = graph[node.output];
  if (!is_flipped(output) && output.encoding != Encoding{}) return false;
  return std::all_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) {
    const Value& input = graph[id];
    return input.is_constant() || (input.encoding.dtype == output.encoding.dtype &&
                                   input.is_quantized() == output.is_quantized());
  });
}

void lower_node(Planner& planner, int index) {
  within(fmt::format("node '{}'", planner.graph.nodes[index].name), [&] {
    if (!lower_to_kernel(planner, index) && !lower_plainly(planner, index))
      lower_to_reference(planner, index);
  });
}

void lower_nodes(Planner& planner) {
  // A fused step completes a later node as well.
  for (int index = 0; index < std::ssize(planner.graph.nodes); ++index) {
    if (!planner.has_completed(index)) lower_node(planner, index);
  }
}

Plan compile(const Graph& graph, const EngineOptions& options) {
  Planner planner(graph, options);
  lower_nodes(planner);
  return std::move(planner).finish();
}

}  // namespace dunnock::cpu
