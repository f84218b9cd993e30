#include <algorithm>
#include <optional>

#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

/// Weights that read the input of `transpose` as `weights` read its output. None unless it moves
/// values only within the rows that the weights take.
std::optional<Tensor> untransposed(const Value& weights, const Transpose& transpose,
                                   const Shape& shape, const Shape& shape_at_another_batch) {
  const std::vector<int>& permutation = transpose.permutation;
  int first = 0;
  while (first < std::ssize(permutation) && permutation[first] == first) ++first;
  const int64_t block = extent(shape, first, shape.size());
  if (block == 0 || weights.shape[1] % block != 0 || shape.size() - first >= kMaxRank ||
      block != extent(shape_at_another_batch, first, shape.size()) || !is_scaled_by_row(weights)) {
    return std::nullopt;
  }

  Shape blocks = {weights.size() / block};
  std::vector<int> inverse(1 + shape.size() - first);
  for (int axis = first; axis < std::ssize(shape); ++axis) {
    blocks.push_back(shape[axis]);
    inverse[1 + permutation[axis] - first] = 1 + axis - first;
  }
  Tensor tensor = copy_view(*weights.constant, transposed_view(blocks, inverse));
  tensor.reshape(weights.shape);
  return tensor;
}

}  // namespace

void fold_transposes_into_weights(Graph& graph) {
  const std::vector<Shape> other_shapes = shapes_at_another_batch(graph);
  Rewriter::apply(graph, [&](Rewriter& rewriter, Node& node) {
    const Node* flatten = node.is<Dense>() ? rewriter.writer(node.inputs[0]) : nullptr;
    if (flatten == nullptr || !flatten->is<Reshape>()) return;
    const Node* source = rewriter.writer(flatten->inputs[0]);
    if (source == nullptr || !source->is<Transpose>() || !is_plain(graph, *source)) return;

    const Value& weights = graph[node.inputs[1]];
    std::optional<Tensor> reordered =
        untransposed(weights, *source->as<Transpose>(), graph[source->output].shape,
                     other_shapes[source->output]);
    if (!reordered) return;
    node.inputs[1] = graph.add_constant(weights.name, std::move(*reordered), weights.encoding);
    node.inputs[0] = rewriter.add_like(*flatten, source->inputs, graph[flatten->output].encoding);
  });
}

}  // namespace dunnock
