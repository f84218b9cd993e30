#include "passes/quantizer/quantizer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "passes/quantizer/bias_correction.h"
#include "passes/quantizer/choices.h"
#include "passes/quantizer/int8_weights.h"
#include "passes/rewriter.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

/// Half of int32 is for the bias, and half for the sum that it is added to.
constexpr double kGreatestBias = 0x1p30;
/// Output steps for a unit of the sum. Weights finer than this cannot move an output.
constexpr double kLeastMultiplier = 0x1p-24;
constexpr double kLeastScale = std::numeric_limits<float>::min();

/// Where tiny weights would put the bias out of int32, their scale is widened until it fits.
void quantize_layer_constants(Graph& graph, Node& node, const ChannelStats& input_stats,
                              const Patches* patches, double input_scale, double output_scale) {
  Tensor bias = float_values(graph[node.inputs[2]]);
  std::vector<double> least_scales;
  bool do_codes_fit = has_int8_rows(graph[node.inputs[1]]);
  for (int64_t row = 0; row < bias.size(); ++row) {
    const double least_unit = std::max(std::abs(bias.get(row)) / kGreatestBias, kLeastScale);
    do_codes_fit =
        do_codes_fit && graph[node.inputs[1]].encoding.scale(row) * input_scale >= least_unit;
    least_scales.push_back(std::max(least_unit, output_scale * kLeastMultiplier) / input_scale);
  }
  if (!do_codes_fit) {
    const Tensor weights = float_values(graph[node.inputs[1]]);
    node.inputs[1] =
        add_int8_weights(graph, graph[node.inputs[1]].name, weights, least_scales, patches);
    correct_bias(graph, node, weights, input_stats, bias);
  }

  Encoding encoding{.dtype = DType::kInt32, .zero_points = std::vector<int32_t>(bias.size())};
  for (int64_t row = 0; row < bias.size(); ++row) {
    encoding.scales.push_back(
        static_cast<float>(input_scale * graph[node.inputs[1]].encoding.scale(row)));
  }
  node.inputs[2] =
      graph.add_constant(graph[node.inputs[2]].name, quantized(bias, encoding), encoding);
}

class ActivationQuantizer {
 public:
  ActivationQuantizer(Rewriter& rewriter, const std::vector<Encoding>& encodings)
      : rewriter_(rewriter), graph_(rewriter.graph()), encodings_(encodings) {}

  void quantize(Node& node, const ChannelStats& input_stats, const Patches* patches) {
    if (node.is<Recurrent>()) {
      // Its state stays float, and its readers round its result if they need codes.
      node.inputs[Recurrent::kSteps] = rounded(node.inputs[Recurrent::kSteps]);
      return;
    }
    for (ValueId& input : std::span(node.inputs).first(operand_count(node))) input = rounded(input);
    const Encoding& encoding = encodings_[node.output];
    if (has_weights(node))
      quantize_layer_constants(graph_, node, input_stats, patches, scale_behind(node.inputs[0]),
                               encoding.scale());
    rewriter_.replace_with(add_round_trip(rewriter_.add_like(node, node.inputs, {}), encoding));
  }

 private:
  /// A value that holds the numbers of `id`, on the steps of some int8 encoding.
  ValueId rounded(ValueId id) {
    const Value& value = graph_[id];
    if (is_int8(value) || is_dequantize(graph_, rewriter_.writer(id))) return id;
    if (!value.is_constant()) return add_round_trip(id, encodings_[id]);
    const Tensor codes = quantized(float_values(value), encodings_[id]);
    return graph_.add_constant(value.name, codes, encodings_[id]);
  }

  float scale_behind(ValueId rounded) const {
    const Node* dequantize = rewriter_.writer(rounded);
    return graph_[dequantize != nullptr ? dequantize->inputs[0] : rounded].encoding.scale();
  }

  ValueId add_round_trip(ValueId id, const Encoding& encoding) {
    const std::string name = graph_[id].name;
    const ValueId codes = rewriter_.add(name + "/quantize", Identity{}, {id}, encoding);
    return rewriter_.add(name + "/dequantize", Identity{}, {codes}, Encoding{});
  }

  Rewriter& rewriter_;
  Graph& graph_;
  const std::vector<Encoding>& encodings_;
};

/// Layers that share their float weights go on sharing.
class WeightQuantizer {
 public:
  void quantize(Graph& graph, Node& node) {
    if (is_embedding(graph, node)) quantize(graph, node.inputs[0]);
    if (has_weights(node) || node.is<Recurrent>()) quantize(graph, node.inputs[1]);
    if (node.is<Recurrent>()) quantize(graph, node.inputs[Recurrent::kHiddenWeights]);
  }

 private:
  void quantize(Graph& graph, ValueId& id) {
    const Value& weights = graph[id];
    if (weights.is_quantized()) return;
    const auto [codes, is_new] = codes_.try_emplace(id);
    if (is_new) {
      codes->second = add_int8_weights(graph, weights.name, float_values(weights),
                                       std::vector<double>(weights.shape[0]));
    }
    id = codes->second;
  }

  std::map<ValueId, ValueId> codes_;
};

}  // namespace

void quantize_weights(Graph& graph) {
  WeightQuantizer weights;
  for (Node& node : graph.nodes) weights.quantize(graph, node);
}

void quantize_activations(Graph& graph, const Calibration& calibration, const std::set<int>& kept) {
  const std::vector<Choice> choices = choose_nodes(graph, calibration.histograms, kept);
  const std::vector<Encoding> encodings = choose_encodings(graph, calibration.histograms, choices);
  WeightQuantizer weights;
  std::vector<ValueId> first_inputs;
  for (const Node& node : graph.nodes) first_inputs.push_back(node.inputs[0]);
  int index = 0;
  Rewriter::apply(graph, [&](Rewriter& rewriter, Node& node) {
    if (choices[index] == Choice::kInt8Weights || is_embedding(graph, node) ||
        (choices[index] == Choice::kInt8 && node.is<Recurrent>()))
      weights.quantize(graph, node);
    if (choices[index] == Choice::kInt8) {
      const auto patches = calibration.patches.find(index);
      ActivationQuantizer(rewriter, encodings)
          .quantize(node, calibration.channels[first_inputs[index]],
                    patches != calibration.patches.end() ? &patches->second : nullptr);
    }
    ++index;
  });
}

}  // namespace dunnock
