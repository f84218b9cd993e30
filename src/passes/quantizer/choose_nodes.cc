// Layers, the nodes that multiply matrices, hold nearly all the work and are nearly always worth
// int8. The light nodes between them follow suit, except around one that 8 bits would ruin.

#include <algorithm>
#include <cmath>

#include "passes/quantizer/choices.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

/// How many times wider than its narrowest part a Concat may be. A layer sums many features and
/// forgives a coarse one; a user reads each output by itself.
constexpr double kSpreadBeforeLayer = 32;
constexpr double kSpreadBeforeOutput = 4;
/// The fewest steps that the typical result of a last layer may be from zero.
constexpr double kLeastTypicalSteps = 4;

bool is_layer(const Node& node) { return has_weights(node) || node.is<MatMul>(); }

/// Whether a step of its input can be a great change in its output.
bool is_ill_conditioned(const Graph& graph, const Node& node) {
  if (node.op == Op{Binary{Binary::kDiv}} && graph[node.inputs[1]].is_constant()) return false;
  return kind_of_function(node) != FunctionFacts::kGentle;
}

class NodeChooser {
 public:
  NodeChooser(const Graph& graph, const Histograms& histograms)
      : graph_(graph),
        histograms_(histograms),
        follows_layer_(graph.values.size()),
        feeds_layer_(graph.values.size()) {
    for (const Node& node : graph.nodes)
      follows_layer_[node.output] = is_layer(node) || reads_any(node, follows_layer_);
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
      if (is_layer(*node) || feeds_layer_[node->output]) mark_inputs(*node, feeds_layer_);
    }
  }

  std::vector<Choice> choose() const {
    std::vector<bool> stays_float = delicate_values();
    std::vector<bool> has_unlike_parts(graph_.values.size());
    std::vector<Choice> choices;
    for (const Node& node : graph_.nodes) {
      const bool mixes = joins_unlike_ranges(node) || reads_any(node, has_unlike_parts);
      if (!is_candidate(node) || (is_layer(node) && (mixes || !is_finite(node)))) {
        choices.push_back(Choice::kUnchanged);
      } else if (is_layer(node)) {
        stays_float[node.output] = has_outliers(node.output);
        choices.push_back(stays_float[node.output] ? Choice::kInt8Weights : Choice::kInt8);
      } else {
        // Arithmetic, such as batch norm, may bring the parts into line.
        has_unlike_parts[node.output] = mixes && !node.is<Binary>();
        if (reads_any(node, stays_float)) stays_float[node.output] = true;
        choices.push_back(stays_float[node.output] ? Choice::kUnchanged : Choice::kInt8);
      }
    }
    return choices;
  }

 private:
  /// The results of delicate nodes, and of the light nodes that lead to them.
  std::vector<bool> delicate_values() const {
    std::vector<bool> is_wanted(graph_.values.size());
    std::vector<bool> is_marked(graph_.values.size());
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      if (is_layer(*node) || !is_candidate(*node)) continue;
      is_marked[node->output] = is_wanted[node->output] || is_delicate(*node);
      if (is_marked[node->output]) mark_inputs(*node, is_wanted);
    }
    return is_marked;
  }

  bool reads_any(const Node& node, const std::vector<bool>& is_marked) const {
    return std::ranges::any_of(node.inputs, [&](ValueId id) { return is_marked[id]; });
  }

  void mark_inputs(const Node& node, std::vector<bool>& is_marked) const {
    for (const ValueId id : node.inputs) is_marked[id] = true;
  }

  /// Float nodes, but for conversions from other types.
  bool is_candidate(const Node& node) const {
    const auto is_float = [&](ValueId id) {
      return graph_[id].is_constant() || is_float32(graph_[id]);
    };
    return is_float(node.output) && std::ranges::all_of(node.inputs, is_float);
  }

  bool is_finite(const Node& node) const {
    const auto has_range = [&](ValueId id) { return histograms_[id].is_finite(); };
    return has_range(node.output) && std::ranges::all_of(node.inputs, has_range);
  }

  bool is_delicate(const Node& node) const {
    const bool follows = follows_layer_[node.output];
    const bool feeds = feeds_layer_[node.output];
    // Such as normalizing features of unlike units, or adding anchors to boxes.
    const bool applies_table =
        node.is<Binary>() && std::ranges::any_of(node.inputs, [&](ValueId id) {
          return graph_[id].is_constant() && graph_[id].size() > 1;
        });
    return (!follows && !feeds) || (applies_table && follows != feeds) || !is_finite(node) ||
           is_ill_conditioned(graph_, node) || joins_unlike_ranges(node);
  }

  /// Such as a detector's head, whose scores for some anchors are in the thousands. Its rare values
  /// cannot be clipped, and a range that holds them leaves no codes for the rest.
  bool has_outliers(ValueId id) const {
    const double step = histograms_[id].full_range().width() / 255;
    return !feeds_layer_[id] && histograms_[id].typical_magnitude() < step * kLeastTypicalSteps;
  }

  bool joins_unlike_ranges(const Node& node) const {
    if (!node.is<Concat>()) return false;
    const double whole = histograms_[node.output].full_range().width();
    const double spread = feeds_layer_[node.output] ? kSpreadBeforeLayer : kSpreadBeforeOutput;
    return std::ranges::any_of(node.inputs, [&](ValueId id) {
      const double part = histograms_[id].full_range().width();
      return !graph_[id].is_constant() && part > 0 && part * spread < whole;
    });
  }

  const Graph& graph_;
  const Histograms& histograms_;
  std::vector<bool> follows_layer_;
  std::vector<bool> feeds_layer_;
};

}  // namespace

std::vector<Choice> choose_nodes(const Graph& graph, const Histograms& histograms) {
  return NodeChooser(graph, histograms).choose();
}

}  // namespace dunnock
