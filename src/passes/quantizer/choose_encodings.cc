// A node that only selects or joins values adds no rounding if its inputs and its output have one
// encoding. Such values form a group, whose leader is the one that the range is fitted to.

#include <algorithm>
#include <cmath>
#include <optional>

#include "passes/disjoint_sets.h"
#include "passes/quantizer/choices.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

constexpr double kFirstClipWeight = 0.1;

/// By ValueId, how much clipping counts against rounding. Early in a convolutional network a rare
/// large value is only a sharp edge, and rounding is amplified by all that follows. Late in it, and
/// in other networks, such a value is the evidence.
std::vector<double> clip_weights_by_depth(const Graph& graph) {
  std::vector<double> weights(graph.values.size(), 1);
  const auto convolutions = std::ranges::count_if(graph.nodes, &Node::is<Conv>);
  if (2 * convolutions <= std::ranges::count_if(graph.nodes, is_layer)) return weights;
  std::vector<int> depths(graph.values.size());
  int deepest = 1;
  for (const Node& node : graph.nodes) {
    int& depth = depths[node.output];
    for (const ValueId id : node.inputs) depth = std::max(depth, depths[id]);
    if (is_layer(node)) deepest = std::max(deepest, ++depth);
  }
  std::ranges::transform(depths, weights.begin(), [&](double depth) {
    return std::pow(kFirstClipWeight, 1 - depth / deepest);
  });
  return weights;
}

/// The encodings that calibration has no say in.
std::vector<std::optional<Encoding>> fixed_encodings(const Graph& graph, const Uses& uses) {
  std::vector<std::optional<Encoding>> fixed(graph.values.size());
  for (const Node& node : graph.nodes) {
    const ValueId input = node.inputs[0];
    const int reader = uses.sole_reader(node.output);
    const bool is_attention = reader != Uses::kNone && graph.nodes[reader].is<MatMul>();
    if (node.is<Softmax>() && !is_attention) fixed[node.output] = Encoding::int8(1.0F / 256, -128);
    if (is_dequantize(graph, &node)) fixed[node.output] = graph[input].encoding;
    if (is_quantize(graph, &node) && uses.sole_reader(input) != Uses::kNone)
      fixed[input] = graph[node.output].encoding;
  }
  return fixed;
}

DisjointSets encoding_groups(const Graph& graph, const Uses& uses,
                             const std::vector<Choice>& choices,
                             const std::vector<std::optional<Encoding>>& fixed) {
  DisjointSets groups(graph.values.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (choices[i] != Choice::kInt8 || (!selects_values(node) && !node.is<Concat>())) continue;
    for (const ValueId input : node.inputs) {
      // What only this node reads may be clipped to the range that is left after it.
      const bool can_follow =
          groups.leader(input) == input && !fixed[input] && uses.sole_reader(input) != Uses::kNone;
      const bool adds_values = node.is<Concat>() || (node.is<Pad>() && node.as<Pad>()->value != 0);
      if (can_follow) {
        groups.join(input, node.output);
      } else if (!adds_values && !fixed[node.output]) {
        groups.join(node.output, input);
      }
    }
  }
  return groups;
}

}  // namespace

std::vector<Encoding> choose_encodings(const Graph& graph, const Histograms& histograms,
                                       const std::vector<Choice>& choices) {
  const Uses uses(graph);
  const std::vector<std::optional<Encoding>> fixed = fixed_encodings(graph, uses);
  DisjointSets groups = encoding_groups(graph, uses, choices, fixed);

  // The rare large values of an output or of logits are the answer, so they are not clipped.
  std::vector<bool> keeps_extremes(graph.values.size());
  for (const ValueId id : graph.inputs) keeps_extremes[groups.leader(id)] = true;
  for (const ValueId id : graph.outputs) keeps_extremes[groups.leader(id)] = true;
  std::vector<bool> needs_range(graph.values.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (choices[i] == Choice::kInt8) {
      needs_range[groups.leader(node.output)] = true;
      for (const ValueId id : node.inputs) needs_range[groups.leader(id)] = true;
    }
    if (choices[i] != Choice::kUnchanged && !node.is<Softmax>()) continue;
    for (const ValueId id : node.inputs) keeps_extremes[groups.leader(id)] = true;
  }

  const std::vector<double> clip_weights = clip_weights_by_depth(graph);
  std::vector<Encoding> encodings(graph.values.size());
  for (ValueId id = 0; id < std::ssize(encodings); ++id) {
    if (!needs_range[id]) continue;
    const Histogram& histogram = histograms[id];
    const int writer = uses.writer[id];
    const bool is_open_ended =
        uses.is_output[id] && writer != Uses::kNone && has_weights(graph.nodes[writer]);
    const Range range = is_open_ended ? histogram.widened_range()
                        : keeps_extremes[id] || graph[id].is_constant()
                            ? histogram.unclipped_range()
                            : histogram.least_error_range(clip_weights[id]);
    encodings[id] = fixed[id].value_or(int8_encoding_for(range.min, range.max));
  }
  for (ValueId id = 0; id < std::ssize(encodings); ++id)
    encodings[id] = encodings[groups.leader(id)];
  return encodings;
}

}  // namespace dunnock
