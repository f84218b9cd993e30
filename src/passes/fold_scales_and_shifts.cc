#include <algorithm>
#include <cmath>
#include <optional>

#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

/// x * scale + shift, for each channel.
struct Affine {
  std::vector<double> scales;
  std::vector<double> shifts;
};

/// What a Binary does to its input number `side`, if the other is a constant for each channel.
std::optional<Affine> affine_of(const Graph& graph, const Node& node, int side) {
  const Shape& shape = graph[node.inputs[side]].shape;
  const Value& constant = graph[node.inputs[1 - side]];
  if (!constant.is_constant() || shape != graph[node.output].shape) return std::nullopt;
  if (constant.size() != 1 && constant.size() != constant.shape.back()) return std::nullopt;

  const std::vector<double> values = reals_of(*constant.constant, constant.encoding);
  const Binary::Function function = node.as<Binary>()->function;
  Affine affine{std::vector<double>(shape.back(), 1), std::vector<double>(shape.back())};
  for (int64_t channel = 0; channel < shape.back(); ++channel) {
    const double value = values[values.size() > 1 ? channel : 0];
    double& scale = affine.scales[channel];
    double& shift = affine.shifts[channel];
    if (function == Binary::kAdd || function == Binary::kSub) {
      shift = value;
      if (function == Binary::kSub) (side == 0 ? shift : scale) *= -1;
    } else if (function == Binary::kMul || (function == Binary::kDiv && side == 0)) {
      scale = function == Binary::kMul ? value : 1 / value;
    } else {
      return std::nullopt;
    }
    if (!std::isfinite(scale)) return std::nullopt;
  }
  return affine;
}

/// Quantized weights keep their codes, so they take only positive scales. float16 ones take none.
std::optional<ValueId> scaled_weights(Graph& graph, ValueId id, const std::vector<double>& scales) {
  if (std::all_of(scales.begin(), scales.end(), [](double scale) { return scale == 1; })) return id;
  Value weights = graph[id];
  if (is_float32(weights)) {
    Tensor tensor = *weights.constant;
    const size_t depth = tensor.size() / scales.size();
    for (size_t channel = 0; channel < scales.size(); ++channel) {
      for (float& weight : tensor.values<float>().subspan(channel * depth, depth))
        weight = static_cast<float>(weight * scales[channel]);
    }
    return graph.add_constant(weights.name, std::move(tensor));
  }
  if (!weights.is_quantized() || !is_scaled_by_row(weights)) return std::nullopt;
  Encoding encoding{weights.encoding.dtype};
  for (int64_t channel = 0; channel < std::ssize(scales); ++channel) {
    const auto scale = static_cast<float>(weights.encoding.scale(channel) * scales[channel]);
    if (scale < 0 || !std::isnormal(scale)) return std::nullopt;
    encoding.scales.push_back(scale);
    encoding.zero_points.push_back(weights.encoding.zero_point(channel));
  }
  return graph.add_constant(weights.name, *weights.constant, std::move(encoding));
}

ValueId shifted_bias(Graph& graph, ValueId id, const Affine& affine) {
  const std::vector<double> values = reals_of(*graph[id].constant, graph[id].encoding);
  Tensor bias(DType::kFloat32, graph[id].shape);
  for (int64_t i = 0; i < bias.size(); ++i)
    bias.set(i, values[i] * affine.scales[i] + affine.shifts[i]);
  return graph.add_constant(graph[id].name, std::move(bias));
}

void fold_into_layer(Rewriter& rewriter, Node& node) {
  Graph& graph = rewriter.graph();
  if (!node.is<Binary>() || !is_float32(graph[node.output])) return;
  const int side = graph[node.inputs[0]].is_constant() ? 1 : 0;
  Node* layer = rewriter.private_writer(node.inputs[side]);
  if (layer == nullptr || !has_weights(*layer) || !layer->clamp.is_open()) return;
  const std::optional<Affine> affine = affine_of(graph, node, side);
  if (!affine) return;
  const std::optional<ValueId> weights = scaled_weights(graph, layer->inputs[1], affine->scales);
  if (!weights) return;
  rewriter.rewire(*layer,
                  {layer->inputs[0], *weights, shifted_bias(graph, layer->inputs[2], *affine)});
  layer->clamp = node.clamp;
  rewriter.replace_with(layer->output);
}

}  // namespace

void fold_scales_and_shifts(Graph& graph) { Rewriter::apply(graph, fold_into_layer); }

}  // namespace dunnock
