#include "passes/training/trained_layer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/training/gradient_rules.h"

namespace dunnock::training {
namespace {

// A step moves the loss most in layers whose gradients add up over many pixels, and in depthwise
// ones. They get a part of the rate, or they would cap it for all the others.
constexpr double kUndampedPixels = 64;
constexpr double kDepthwiseDamping = 0.125;

/// For the layer's median channel, a bias delta is then in about 128ths of an output step.
int32_t bias_shift_of(const Graph& graph, const Node& node) {
  std::vector<float> scales = graph[node.inputs[1]].encoding.scales;
  std::nth_element(scales.begin(), scales.begin() + std::ssize(scales) / 2, scales.end());
  const double sums_per_step =
      graph[node.output].encoding.scale() /
      (double{graph[node.inputs[0]].encoding.scale()} * scales[scales.size() / 2]);
  return std::clamp(std::ilogb(sums_per_step / 128) + 1, 0, 14);
}

void set_rule(Deltas& deltas, double per_sum) {
  int exponent = 0;
  const double mantissa = std::frexp(per_sum * deltas.damping, &exponent);
  deltas.rule = {{static_cast<int32_t>(std::ldexp(mantissa, 15)), exponent - 15 + 32}, INT32_MAX};
}

}  // namespace

std::vector<int32_t> strongest_channels(const Graph& graph, const Node& node, double share) {
  const LayerShape shape(graph, node);
  std::vector<int32_t> channels(shape.input.channels);
  std::iota(channels.begin(), channels.end(), 0);
  if (share >= 1) return channels;

  const Value& weights = graph[node.inputs[1]];
  const int8_t* code = weights.constant->values<int8_t>().data();
  std::vector<double> norms(channels.size());
  for (int64_t output = 0; output < shape.output.channels; ++output) {
    double* group = &norms[output / shape.group_outputs() * shape.depth()];
    const double scale = weights.encoding.scale(output);
    const int32_t zero_point = weights.encoding.zero_point(output);
    for (int64_t tap = 0; tap < shape.window.taps(); ++tap) {
      for (int64_t i = 0; i < shape.depth(); ++i) {
        const double weight = (*code++ - zero_point) * scale;
        group[i] += weight * weight;
      }
    }
  }
  std::stable_sort(channels.begin(), channels.end(),
                   [&](int32_t a, int32_t b) { return norms[a] > norms[b]; });
  channels.resize(std::max<int64_t>(1, std::lround(share * static_cast<double>(channels.size()))));
  std::sort(channels.begin(), channels.end());
  return channels;
}

void prepare_updates(const TrainingGraph& graph, double share, double scale_per_gain,
                     TrainedLayer& layer) {
  const Node& node = graph.forward.nodes[layer.node];
  const LayerShape shape(graph.forward, node);
  const bool is_head = graph.layers.empty() && graph.objective.loss != Loss::kReconstruct;
  if (share > 0) layer.input_channels = strongest_channels(graph.forward, node, share);
  layer.bias_shift = bias_shift_of(graph.forward, node);
  layer.biases = {.count = shape.output.channels, .element_bytes = 2};
  layer.weights = {
      .count = std::ssize(layer.input_channels) * shape.window.taps() * shape.group_outputs(),
      .element_bytes = is_head ? 2 : 1};

  if (!graph.layers.empty()) {
    layer.biases.damping = std::min(1.0, kUndampedPixels / static_cast<double>(shape.pixels()));
    layer.weights.damping = layer.biases.damping * (shape.is_depthwise() ? kDepthwiseDamping : 1);
  }

  // The sums give the gradient by the codes. QAS divides it by the square of each code's unit.
  const bool is_scaled = graph.uses_qas || graph.layers.empty();
  const double input_scale = graph.forward[node.inputs[0]].encoding.scale();
  const double for_weights = is_scaled ? std::ldexp(input_scale / (scale_per_gain * scale_per_gain),
                                                    -firmware::kScalingBits)
                                       : std::ldexp(input_scale, -kPlainScalingBits);
  const double for_biases = is_scaled ? for_weights / (input_scale * input_scale) : for_weights;
  set_rule(layer.weights,
           std::ldexp(for_weights, firmware::fraction_bits(layer.weights.element_bytes)));
  set_rule(layer.biases, std::ldexp(for_biases, -layer.bias_shift));
}

void lay_out_state(TrainingGraph& graph) {
  int64_t end = 0;
  const auto place = [&](int64_t bytes) { return std::exchange(end, round_up(end + bytes, 4)); };
  for (TrainedLayer& layer : graph.layers) {
    for (Deltas* deltas : {&layer.biases, &layer.weights})
      deltas->offset = place(deltas->count * deltas->element_bytes);
  }
  graph.layout.delta_bytes = end;
  place(4 + std::ssize(graph.gradients));
  if (graph.accumulation > 1) {
    for (TrainedLayer& layer : graph.layers) {
      for (Deltas* deltas : {&layer.biases, &layer.weights})
        deltas->pending_offset = place(deltas->count * 4);
    }
  }
  graph.layout.state_bytes = end;
}

}  // namespace dunnock::training
