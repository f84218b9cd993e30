#include "passes/quantizer/equalize.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "passes/quantizer/channel_scales.h"
#include "passes/quantizer/channel_ties.h"
#include "passes/quantizer/saturation.h"
#include "passes/rewriter.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

using Scales = std::vector<float>;

bool are_ones(const Scales& scales) {
  return std::ranges::all_of(scales, [](float scale) { return scale == 1; });
}

class Equalizer {
 public:
  Equalizer(Graph& graph, Calibration& calibration, const std::vector<Choice>& choices,
            Factor factor)
      : graph_(graph),
        calibration_(calibration),
        ties_(find_channel_ties(graph, choices, factor)),
        scales_(choose_channel_scales(graph, calibration, ties_, choices)) {}

  void apply() {
    for (Node& node : graph_.nodes) {
      if (has_weights(node)) scale_layer(node);
      if (const auto side = channel_constant_side(graph_, node)) scale_table(node, *side);
      scale_stats(node.output);
    }
    Rewriter::apply(graph_, [&](Rewriter& rewriter, Node& node) {
      if (gate_of(node)) split_activation(rewriter, node);
    });
  }

 private:
  Scales scales_of(ValueId id) const {
    Scales scales(graph_[id].shape.empty() ? 1 : graph_[id].shape.back());
    for (size_t i = 0; i < scales.size(); ++i) scales[i] = scales_[ties_.of(id, i)];
    return scales;
  }

  void scale_stats(ValueId id) {
    if (!ties_.are_by_channel(graph_, id)) return;
    ChannelStats& stats = calibration_.channels[id];
    for (size_t i = 0; i < stats.size(); ++i) stats.scale(i, scales_[ties_.of(id, i)]);
  }

  void scale_layer(Node& node) {
    const Scales inputs = scales_of(node.inputs[0]);
    const Scales outputs = scales_of(node.output);
    if (are_ones(inputs) && are_ones(outputs)) return;
    node.inputs[1] = graph_[node.inputs[1]].is_quantized()
                         ? scaled_codes(node.inputs[1], inputs, outputs)
                         : scaled_weights(node.inputs[1], inputs, outputs);
    node.inputs[2] = scaled_constant(node.inputs[2], outputs);
  }

  /// Each row reads one channel, or channels that are not scaled.
  ValueId scaled_codes(ValueId id, const Scales& inputs, const Scales& outputs) {
    Encoding encoding{.zero_points = std::vector<int32_t>(outputs.size())};
    for (size_t row = 0; row < outputs.size(); ++row) {
      encoding.scales.push_back(graph_[id].encoding.scale(row) * outputs[row] /
                                inputs[row * inputs.size() / outputs.size()]);
    }
    return graph_.add_constant(graph_[id].name, *graph_[id].constant, std::move(encoding));
  }

  ValueId scaled_weights(ValueId id, const Scales& inputs, const Scales& outputs) {
    Tensor weights = float_values(graph_[id]);
    const size_t depth = weights.shape().back();
    const size_t row_size = weights.size() / outputs.size();
    const size_t rows_in_group = outputs.size() * depth / inputs.size();
    float* weight = weights.values<float>().data();
    for (size_t row = 0; row < outputs.size(); ++row) {
      const float* columns = &inputs[row / rows_in_group * depth];
      for (size_t tap = 0; tap < row_size; tap += depth) {
        for (size_t i = 0; i < depth; ++i) *weight++ *= outputs[row] / columns[i];
      }
    }
    return graph_.add_constant(graph_[id].name, std::move(weights));
  }

  /// A constant that is added follows the scales, and one that multiplies makes up their change.
  void scale_table(Node& node, int side) {
    const Binary::Function function = node.as<Binary>()->function;
    if (function == Binary::kDiv || function == Binary::kPRelu) return;
    Scales scales = scales_of(node.output);
    if (function == Binary::kMul) {
      for (size_t i = 0; i < scales.size(); ++i)
        scales[i] /= scales_[ties_.of(node.inputs[1 - side], i)];
    }
    node.inputs[side] = scaled_constant(node.inputs[side], scales);
  }

  ValueId scaled_constant(ValueId id, const Scales& scales) {
    if (are_ones(scales)) return id;
    Tensor tensor = float_values(graph_[id]);
    const std::span<float> values = tensor.values<float>();
    for (size_t i = 0; i < values.size(); ++i) values[i] *= scales[i % scales.size()];
    return graph_.add_constant(graph_[id].name, std::move(tensor));
  }

  /// s * f(x) is s * x * gate(x), and the layer before gives s * x.
  void split_activation(Rewriter& rewriter, Node& node) {
    const ValueId scaled = node.inputs[0];
    const Scales scales = scales_of(node.output);
    if (are_ones(scales)) return;
    const float floor = saturation_of(*node.as<Unary>()).min;
    float lowest = floor;
    std::vector<int8_t> fractions;
    for (size_t i = 0; i < scales.size(); ++i) {
      const float reach = likely_range(calibration_.channels[scaled], i).min;
      lowest = std::min(lowest, std::max(floor * scales[i], reach));
      fractions.push_back(static_cast<int8_t>(std::lround(kGateFractions / scales[i]) + INT8_MIN));
    }
    rewriter.writer(scaled)->clamp.min = lowest;

    const ValueId inverses =
        graph_.add_constant(node.name + "/inverse_scales", Tensor({std::ssize(scales)}, fractions),
                            Encoding::int8(1.0F / kGateFractions, INT8_MIN));
    // There are 128 codes below zero and 127 above, and the gate must reach both of its ends.
    const ValueId x = rewriter.add(node.name + "/unscaled", Binary{Binary::kMul},
                                   {scaled, inverses}, std::nullopt, {floor * 128 / 127, -floor});
    const ValueId gate = rewriter.add(node.name + "/gate", gate_of(node).value(), {x});
    node.op = Binary{Binary::kMul};
    node.inputs = {scaled, gate};
  }

  Graph& graph_;
  Calibration& calibration_;
  ChannelTies ties_;
  Scales scales_;
};

}  // namespace

void equalize(Graph& graph, Calibration& calibration) {
  const std::vector<Choice> choices = choose_nodes(graph, calibration.histograms, {});
  const bool has_gates = std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return node.op == Op{Binary{Binary::kMul}} &&
           graph[node.inputs[0]].size() != graph[node.inputs[1]].size() &&
           !graph[node.inputs[0]].is_constant() && !graph[node.inputs[1]].is_constant();
  });
  // Gates go first, because only the second round adds nodes.
  if (has_gates) Equalizer(graph, calibration, choices, Factor::kGate).apply();
  Equalizer(graph, calibration, choices, Factor::kFeatures).apply();
}

}  // namespace dunnock
