// Layers, the nodes that multiply matrices, hold nearly all the work and are nearly always worth
// int8. The light nodes between them follow suit, except around one that 8 bits would ruin.

#include <algorithm>
#include <cmath>

#include "graph/operand_types.h"
#include "graph/recurrent_layers.h"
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
/// The same for any layer's input and result, in a model that has float between its layers anyway.
constexpr double kLeastStepsInside = 0.5;
/// A Fourier transform and a filter bank.
constexpr int kMostFrontEndLayers = 2;

/// Whether a step of its input can be a great change in its output.
bool is_ill_conditioned(const Graph& graph, const Node& node) {
  if (node.op == Op{Binary{Binary::kDiv}} && graph[node.inputs[1]].is_constant()) return false;
  return kind_of_function(node) != FunctionFacts::kGentle;
}

/// By node, the latest layer that it follows or, before any layer, the first that it leads to.
std::vector<int> owning_layers(const Graph& graph) {
  const Uses uses(graph);
  std::vector<int> owners(graph.nodes.size(), Uses::kNone);
  for (int i = 0; i < std::ssize(owners); ++i) {
    for (const ValueId id : graph.nodes[i].inputs) {
      if (uses.writer[id] != Uses::kNone) owners[i] = std::max(owners[i], owners[uses.writer[id]]);
    }
    if (is_layer(graph.nodes[i])) owners[i] = i;
    if (graph.nodes[i].is<Recurrent>())
      owners[i] = layer_nodes(graph, uses, graph.nodes[i]).front();
  }
  for (int i = static_cast<int>(owners.size()) - 1; i >= 0; --i) {
    const std::vector<int>& readers = uses.readers[graph.nodes[i].output];
    if (owners[i] == Uses::kNone && !readers.empty()) owners[i] = owners[readers[0]];
  }
  return owners;
}

/// Whether it compares values or picks among them. Such a node has no int8 form, and so gains
/// nothing from int8 neighbours.
bool chooses(const Node& node) {
  return type_of_result(node.op) || node.is<Select>() || node.is<Lookup>() || node.is<Scatter>();
}

bool reads_any(const Node& node, const std::vector<bool>& is_marked) {
  return std::ranges::any_of(node.inputs, [&](ValueId id) { return is_marked[id]; });
}

void mark_inputs(const Node& node, std::vector<bool>& is_marked) {
  // A recurrent layer takes its state as floats.
  for (const ValueId id :
       std::span(node.inputs).first(node.is<Recurrent>() ? 1 : node.inputs.size()))
    is_marked[id] = true;
}

class NodeChooser {
 public:
  NodeChooser(const Graph& graph, const Histograms& histograms)
      : graph_(graph),
        histograms_(histograms),
        follows_layer_(values_after_layers(graph)),
        feeds_layer_(values_before_layers(graph)) {}

  std::vector<Choice> choose() const {
    std::vector<bool> stays_float = delicate_values();
    const std::vector<bool> is_crushed = crushed_layers(stays_float);
    const std::vector<bool> is_front_end = front_end_values();
    std::vector<bool> has_unlike_parts(graph_.values.size());
    std::vector<Choice> choices;
    for (const Node& node : graph_.nodes) {
      const bool mixes = joins_unlike_ranges(node) || reads_any(node, has_unlike_parts);
      if (chooses(node)) stays_float[node.output] = true;
      if (!is_candidate(node) || is_front_end[node.output] ||
          (is_layer(node) && (mixes || !is_finite(node)))) {
        choices.push_back(Choice::kUnchanged);
      } else if (const Recurrent* op = node.as<Recurrent>()) {
        // A last state on its way out loses nothing.
        stays_float[node.output] = op->yield != Recurrent::kSequence && !feeds_layer_[node.output];
        choices.push_back(op->cell == Recurrent::kRelu ? Choice::kInt8Weights : Choice::kInt8);
      } else if (is_layer(node)) {
        stays_float[node.output] = has_outliers(node.output) || is_crushed[choices.size()];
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
      for (size_t i = Recurrent::kFirstHidden; node->is<Recurrent>() && i < node->inputs.size();
           ++i)
        is_wanted[node->inputs[i]] = true;
      if (chooses(*node) && !node->is<TopIndices>()) mark_inputs(*node, is_wanted);
      if (is_layer(*node) || !is_candidate(*node)) continue;
      is_marked[node->output] = is_wanted[node->output] || is_delicate(*node);
      if (is_marked[node->output]) mark_inputs(*node, is_wanted);
    }
    return is_marked;
  }

  /// What leads to a logarithm before the network proper, as in a log-mel spectrogram. Its small
  /// values matter as much as its large ones.
  std::vector<bool> front_end_values() const {
    std::vector<int> layers_before(graph_.values.size());
    for (const Node& node : graph_.nodes) {
      int& count = layers_before[node.output];
      for (const ValueId id : node.inputs) count = std::max(count, layers_before[id]);
      count += is_layer(node) ? 1 : 0;
    }
    std::vector<bool> is_marked(graph_.values.size());
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      const bool ends_it = node->op == Op{Unary{Unary::kLog}} && feeds_layer_[node->output] &&
                           layers_before[node->output] <= kMostFrontEndLayers;
      if (ends_it || is_marked[node->output]) mark_inputs(*node, is_marked);
    }
    return is_marked;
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

  /// By node, the layers on either side of a tensor that 8 bits cannot hold, such as a
  /// transformer's in which a few tokens are hundreds of times the rest. A model that would
  /// otherwise be all int8, as firmware needs, has none.
  std::vector<bool> crushed_layers(const std::vector<bool>& stays_float) const {
    std::vector<bool> is_crushed(graph_.nodes.size());
    const auto is_island = [&](const Node& node) {
      return stays_float[node.output] && follows_layer_[node.output] && feeds_layer_[node.output];
    };
    if (std::ranges::none_of(graph_.nodes, is_island)) return is_crushed;
    const Uses uses(graph_);
    const std::vector<int> owners = owning_layers(graph_);
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      const Node& node = graph_.nodes[i];
      if (!has_weights(node)) continue;
      if (lacks_steps(node.output)) is_crushed[i] = true;
      if (!lacks_steps(node.inputs[0])) continue;
      is_crushed[i] = true;
      const int writer = uses.writer[node.inputs[0]];
      if (writer != Uses::kNone && !stays_float[node.inputs[0]]) is_crushed[owners[writer]] = true;
    }
    return is_crushed;
  }

  bool lacks_steps(ValueId id) const {
    const double typical = histograms_[id].typical_magnitude() / kLeastStepsInside;
    return typical < histograms_[id].full_range().width() / 255 &&
           typical < histograms_[id].least_error_range().width() / 255;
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

bool is_layer(const Node& node) {
  return has_weights(node) || node.is<MatMul>() || node.is<Recurrent>();
}

std::vector<bool> values_after_layers(const Graph& graph) {
  std::vector<bool> is_after(graph.values.size());
  for (const Node& node : graph.nodes)
    is_after[node.output] = is_layer(node) || reads_any(node, is_after);
  return is_after;
}

std::vector<bool> values_before_layers(const Graph& graph) {
  std::vector<bool> is_before(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (is_layer(*node) || is_before[node->output]) mark_inputs(*node, is_before);
  }
  return is_before;
}

std::vector<int> float_layer_nodes(const Graph& graph) {
  const Uses uses(graph);
  std::vector<int> layers;
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    const Node& node = graph.nodes[i];
    if (node.is<Recurrent>()) {
      if (is_float32(graph[node.inputs[0]]) && layer_nodes(graph, uses, node).front() == i)
        layers.push_back(i);
    } else if (is_layer(node) && is_float32(graph[node.output])) {
      layers.push_back(i);
    }
  }
  return layers;
}

std::vector<Choice> choose_nodes(const Graph& graph, const Histograms& histograms,
                                 const std::set<int>& kept) {
  std::vector<Choice> choices = NodeChooser(graph, histograms).choose();
  const std::vector<int> owners = owning_layers(graph);
  for (size_t i = 0; i < choices.size(); ++i) {
    if (kept.contains(owners[i])) choices[i] = Choice::kUnchanged;
  }
  return choices;
}

}  // namespace dunnock
