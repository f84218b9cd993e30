#include "passes/channel_bounds.h"

#include <algorithm>
#include <cmath>

#include "passes/traits.h"

namespace dunnock {
namespace {

using BoundsByValue = std::vector<std::vector<Bounds>>;

/// A longer last axis is a signal or a flattened image, and not worth the memory.
constexpr int64_t kMaxChannels = 1 << 16;

bool has_channels(const Value& value) {
  return (is_float32(value) || is_int8(value)) && !value.is_constant() && value.shape.size() > 1 &&
         value.size() > 0 && value.shape.back() <= kMaxChannels;
}

std::vector<Bounds> any_values(const Value& value) {
  if (!has_channels(value)) return {};
  Bounds bounds{-INFINITY, INFINITY};
  if (value.is_quantized()) {
    const double zero_point = value.encoding.zero_point();
    bounds = {value.encoding.codes().lowest - zero_point,
              value.encoding.codes().highest - zero_point};
  }
  return std::vector(value.shape.back(), bounds);
}

/// Gives a real result as a node stores it.
class Storing {
 public:
  Storing(const Graph& graph, const Node& node)
      : encoding_(graph[node.output].encoding),
        clamp_(node.clamp),
        codes_(encoding_.is_quantized() ? encoding_.codes(clamp_) : CodeRange{}) {}

  double operator()(const Real& result) const {
    if (!encoding_.is_quantized())
      return static_cast<float>(std::clamp<double>(result.rounded(), clamp_.min, clamp_.max));
    return std::clamp(encoding_.code(result), codes_.lowest, codes_.highest) -
           encoding_.zero_point();
  }

 private:
  const Encoding& encoding_;
  Clamp clamp_;
  CodeRange codes_;
};

double step_of(const Value& value, int64_t channel = 0) {
  return value.is_quantized() ? value.encoding.scale(channel) : 1;
}

/// Most channels can take any value, and their first few weights show that.
Bounds bound_channel(const Storing& stored, WeightRows& weights, int64_t channel, double unit,
                     double bias, std::span<const Bounds> inputs, const Bounds& widest) {
  Bounds sum{bias, bias};
  size_t column = 0;
  for (int64_t first = 0, count = 0;; first += count) {
    count = std::min(first + 16, weights.size() - first);
    for (const double weight : weights.part(channel, first, count)) {
      const Bounds& input = inputs[column];
      column = column + 1 < inputs.size() ? column + 1 : 0;
      if (weight == 0) continue;
      sum.low += std::min(weight * input.low, weight * input.high);
      sum.high += std::max(weight * input.low, weight * input.high);
    }
    const Bounds bounds{stored({sum.low, unit}), stored({sum.high, unit})};
    if (first + count == weights.size() || (bounds.low == widest.low && bounds.high == widest.high))
      return bounds;
  }
}

void bound_layer(const Graph& graph, const Node& node, BoundsByValue& bounds) {
  std::vector<Bounds> inputs = bounds[node.inputs[0]];
  if (node.is<Conv>() && node.as<Conv>()->window.is_padded()) {
    for (Bounds& input : inputs) input = {std::min(input.low, 0.0), std::max(input.high, 0.0)};
  }
  const Value& bias = graph[node.inputs[2]];
  const std::vector<double> biases = reals_of(*bias.constant, bias.encoding);
  const bool is_depthwise = channel_role(graph, node) == ChannelRole::kKeeps;
  const Storing stored(graph, node);
  const Bounds widest{stored({-INFINITY}), stored({INFINITY})};
  WeightRows weights(graph, node);
  for (int64_t channel = 0; channel < std::ssize(biases); ++channel) {
    const std::span read = std::span(inputs).subspan(is_depthwise ? channel : 0, weights.depth());
    const double unit =
        graph[node.output].is_quantized()
            ? step_of(graph[node.inputs[0]]) * step_of(graph[node.inputs[1]], channel)
            : 1;
    bounds[node.output][channel] =
        bound_channel(stored, weights, channel, unit, biases[channel], read, widest);
  }
}

/// For the nodes whose results lie between their least and greatest inputs, and for constant
/// channels through any function.
void bound_channelwise(const Graph& graph, const Node& node, BoundsByValue& bounds) {
  const Reduce* reduce = node.as<Reduce>();
  if (node.is<Pad>() || (reduce != nullptr && reduce->reduction == Reduction::kSum)) return;
  if (is_quantize(graph, &node)) return;
  const Storing stored(graph, node);
  const auto input = [&](size_t index, size_t channel) {
    const Value& value = graph[node.inputs[index]];
    if (const std::optional<double> scalar = scalar_of(value)) return Bounds{*scalar, *scalar};
    const Bounds steps = bounds[node.inputs[index]][channel];
    return Bounds{steps.low * step_of(value), steps.high * step_of(value)};
  };
  for (size_t channel = 0; channel < bounds[node.output].size(); ++channel) {
    Bounds& output = bounds[node.output][channel];
    const Bounds x = input(0, channel);
    if (const Binary* binary = node.as<Binary>()) {
      const Bounds y = input(1, channel);
      if (x.is_constant() && y.is_constant())
        output.low = output.high = stored(binary->apply(x.low, y.low));
    } else if (const Unary* unary = node.as<Unary>()) {
      if (x.is_constant()) output.low = output.high = stored(unary->apply(x.low));
    } else {
      output = {stored({x.low}), stored({x.high})};
    }
  }
}

/// A channel that no one needs may be left to compute anything finite, so these stop the analysis.
bool may_overflow(const Node& node) { return kind_of_function(node) == FunctionFacts::kUnbounded; }

bool works_along_other_axes(const Graph& graph, const Node& node, int last) {
  if (const Reshape* reshape = node.as<Reshape>())
    return !graph.has_free_batch || reshape->shape.back() != -1;
  if (const Reduce* reduce = node.as<Reduce>()) return std::ranges::count(reduce->axes, last) == 0;
  if (const Transpose* transpose = node.as<Transpose>())
    return transpose->permutation[last] == last;
  if (const Slice* slice = node.as<Slice>()) return slice->axis != last;
  if (const Gather* gather = node.as<Gather>()) return gather->axis != last;
  return node.is<Identity>() || node.is<Unary>() || node.is<Binary>() || node.is<Pool>() ||
         node.is<Pad>();
}

}  // namespace

ChannelRole channel_role(const Graph& graph, const Node& node) {
  const Value& output = graph[node.output];
  if (!has_channels(output)) return ChannelRole::kOther;
  if (has_weights(node)) {
    const Value& input = graph[node.inputs[0]];
    const int64_t groups = node.is<Conv>() ? node.as<Conv>()->groups : 1;
    if (!has_channels(input) || !is_scaled_by_row(graph[node.inputs[1]]))
      return ChannelRole::kOther;
    if (groups == 1) return ChannelRole::kMixes;
    return groups == input.shape.back() && groups == output.shape.back() ? ChannelRole::kKeeps
                                                                         : ChannelRole::kOther;
  }
  const auto fits = [&](ValueId id) {
    return (node.is<Binary>() && scalar_of(graph[id])) ||
           (has_channels(graph[id]) && graph[id].shape.back() == output.shape.back());
  };
  return std::ranges::all_of(node.inputs, fits) && !may_overflow(node) &&
                 works_along_other_axes(graph, node, static_cast<int>(output.shape.size()) - 1)
             ? ChannelRole::kKeeps
             : ChannelRole::kOther;
}

BoundsByValue channel_bounds(const Graph& graph) {
  // Bounds take a pass over the weights, and only a later layer gains from them.
  std::vector<bool> is_heeded(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!has_weights(*node) && !is_heeded[node->output]) continue;
    for (const ValueId input : node->inputs) is_heeded[input] = true;
  }
  BoundsByValue bounds(graph.values.size());
  for (const ValueId input : graph.inputs) bounds[input] = any_values(graph[input]);
  for (const Node& node : graph.nodes) {
    bounds[node.output] = any_values(graph[node.output]);
    if (!is_heeded[node.output] || channel_role(graph, node) == ChannelRole::kOther) continue;
    (has_weights(node) ? bound_layer : bound_channelwise)(graph, node, bounds);
  }
  return bounds;
}

WeightRows::WeightRows(const Graph& graph, const Node& node)
    : weights_(graph[node.inputs[1]]),
      is_quantized_(graph[node.output].is_quantized()),
      row_(weights_.size() / weights_.shape[0]) {}

std::span<const double> WeightRows::part(int64_t channel, int64_t first, int64_t count) {
  const Tensor& tensor = *weights_.constant;
  const int64_t start = channel * size() + first;
  const std::span<double> part = std::span(row_).first(count);
  if (tensor.dtype() == DType::kFloat32) {
    std::copy_n(&tensor.values<float>()[start], count, part.begin());
  } else if (tensor.dtype() == DType::kInt8) {
    std::copy_n(&tensor.values<int8_t>()[start], count, part.begin());
  } else {
    for (int64_t i = 0; i < count; ++i) part[i] = tensor.get(start + i);
  }
  if (!weights_.is_quantized()) return part;
  const double zero_point = weights_.encoding.zero_point(channel);
  const double scale = is_quantized_ ? 1 : weights_.encoding.scale(channel);
  for (double& weight : part) weight = (weight - zero_point) * scale;
  return part;
}

}  // namespace dunnock
