#include "passes/quantizer/saturation.h"

#include <vector>

#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

ValueId add_scalar(Graph& graph, const std::string& name, float value) {
  return graph.add_constant(name, Tensor({}, std::vector{value}));
}

void clamp_layer(Rewriter& rewriter, Node& node) {
  Graph& graph = rewriter.graph();
  if (!node.is<Unary>() || !is_float32(graph[node.output])) return;
  Node* layer = rewriter.private_writer(node.inputs[0]);
  if (layer == nullptr || !has_weights(*layer) || !layer->clamp.is_open()) return;
  const Unary unary = *node.as<Unary>();
  if (unary.function != Unary::kHardSigmoid || !is_float32(graph[layer->inputs[1]])) {
    layer->clamp = saturation_of(unary);
    return;
  }
  const ValueId sloped = rewriter.add(node.name, Binary{Binary::kMul},
                                      {node.inputs[0], add_scalar(graph, "alpha", unary.alpha)});
  node.op = Binary{Binary::kAdd};
  node.inputs = {sloped, add_scalar(graph, "beta", unary.beta)};
  node.clamp = composed({0, 1}, node.clamp);
}

}  // namespace

Clamp saturation_of(const Unary& unary) {
  switch (unary.function) {
    case Unary::kHardSwish:
      return {.min = -3};
    case Unary::kSilu:
      return {.min = -8};
    case Unary::kGelu:
    case Unary::kGeluTanh:
      return {.min = -4};
    case Unary::kElu:
      return {.min = -7};
    case Unary::kSigmoid:
      return {-8, 8};
    case Unary::kTanh:
      return {-4, 4};
    default:
      return {};
  }
}

void clamp_before_activations(Graph& graph) {
  Rewriter::apply(graph, clamp_layer);
  fold_scales_and_shifts(graph);
}

}  // namespace dunnock
