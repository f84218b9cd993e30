#include "passes/training/differentiate.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/error.h"
#include "graph/print.h"
#include "graph/training/gradient_rules.h"
#include "passes/training/trained_layer.h"
#include "passes/traits.h"

namespace dunnock::training {
namespace {

constexpr int kUsualPeakBits = 12;
constexpr int kNoGradient = -2;
constexpr int kReached = -1;
/// In place of the share of a layer's weights that train, which is 0 if only its biases do.
constexpr double kFrozen = -1;

/// By ValueId: kNoGradient, kReached, or the node that stops the gradient on one of its paths.
std::vector<int> find_obstacles(const Graph& graph, ValueId output) {
  std::vector<int> obstacles(graph.values.size(), kNoGradient);
  obstacles[output] = kReached;
  for (int index = static_cast<int>(graph.nodes.size()) - 1; index >= 0; --index) {
    const Node& node = graph.nodes[index];
    if (obstacles[node.output] == kNoGradient) continue;
    for (int input = 0; input < operand_count(node); ++input) {
      int& obstacle = obstacles[node.inputs[input]];
      obstacle = std::max(obstacle, rule_of(graph, node, input) ? obstacles[node.output] : index);
    }
  }
  return obstacles;
}

/// A branch's part of a value's gradient: a gradient that exists, or sums yet to be narrowed.
struct Part {
  Gradient gradient;
  double unit;
  double growth;

  static Part of(int source, double unit = 1) {
    constexpr double kWeight = 1 << firmware::kJoinBits;
    return {{.kind = Gradient::kJoin, .sources = {source}}, unit / kWeight, kWeight};
  }
  /// Whether it is its source, unchanged.
  bool is_copy() const {
    return gradient.kind == Gradient::kJoin && gradient.sources.size() == 1 && unit * growth == 1;
  }
};

class Differentiator {
 public:
  Differentiator(TrainingGraph& result, std::vector<double> shares)
      : result_(result),
        graph_(result.forward),
        shares_(std::move(shares)),
        parts_(graph_.values.size()),
        is_needed_(graph_.values.size()) {
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      const Node& node = graph_.nodes[index];
      is_needed_[node.output] =
          shares_[index] != kFrozen || std::any_of(node.inputs.begin(), node.inputs.end(),
                                                   [&](ValueId id) { return is_needed_[id]; });
    }
  }

  void run() {
    const ValueId output = result_.objective.output;
    result_.gradients.push_back({.kind = Gradient::kLoss, .value = output});
    result_.gradients[0].ranging.peak_bits = firmware::kErrorBits;
    parts_[output] = Part::of(0, error_unit());
    for (int index = static_cast<int>(graph_.nodes.size()) - 1; index >= 0; --index) {
      if (parts_[graph_.nodes[index].output]) visit(index);
    }
  }

 private:
  double error_unit() const {
    const Value& output = graph_[result_.objective.output];
    if (result_.objective.loss == Loss::kCrossEntropy) return std::ldexp(1, -firmware::kPowerBits);
    return std::ldexp(2.0 * output.encoding.scale(), -firmware::kTargetBits) /
           static_cast<double>(output.size());
  }

  void visit(int index) {
    const Node& node = graph_.nodes[index];
    const int gradient = has_weights(node) ? layer_gradient(index) : node_gradient(node);
    for (int input = 0; input < operand_count(node); ++input) {
      if (!is_needed_[node.inputs[input]]) continue;
      const Rule rule = rule_of(graph_, node, input).value();
      const Gradient through{
          .kind = Gradient::kThrough, .sources = {gradient}, .node = index, .input = input};
      add_part(node.inputs[input],
               rule.is_identity ? Part::of(gradient) : Part{through, rule.unit, rule.growth});
    }
  }

  void add_part(ValueId id, Part part) {
    if (parts_[id]) {
      Part joined = Part::of(real_gradient(id, *parts_[id]));
      joined.gradient.sources.push_back(real_gradient(id, part));
      part = joined;
    }
    parts_[id] = part;
  }

  int real_gradient(ValueId id, const Part& part) {
    if (part.is_copy()) return part.gradient.sources[0];
    narrow(id, part, {1}, kUsualPeakBits);
    return last_gradient();
  }

  int node_gradient(const Node& node) {
    Part part = parts_[node.output].value();
    part.gradient.mask = mask_of(graph_, node);
    // Only a product's sums have weights that do not make room for their number.
    const bool multiplies = node.is<Binary>() && node.as<Binary>()->function == Binary::kMul;
    int64_t terms = 1;
    for (const ValueId id : node.inputs) {
      if (multiplies && is_needed_[id])
        terms = std::max(terms, graph_[node.output].size() / graph_[id].size());
    }
    if (!part.gradient.mask && peak_bits_for(terms) == kUsualPeakBits)
      return real_gradient(node.output, part);
    narrow(node.output, part, {1}, peak_bits_for(terms));
    return last_gradient();
  }

  int layer_gradient(int index) {
    const Node& node = graph_.nodes[index];
    const std::span<const int32_t> biases = graph_[node.inputs[2]].constant->values<int32_t>();
    std::vector<double> scales(biases.size());
    for (int64_t channel = 0; channel < std::ssize(scales); ++channel) {
      const bool has_room = std::abs(int64_t{biases[channel]}) < 1 << 30;
      scales[channel] = has_room ? graph_[node.inputs[1]].encoding.scale(channel) : 0;
    }
    const int64_t terms = std::max(rule_of(graph_, node, 0).value().terms,
                                   shares_[index] > 0 ? LayerShape(graph_, node).pixels() : 1);
    Part part = parts_[node.output].value();
    part.gradient.mask = mask_of(graph_, node);
    const double scale_per_gain = narrow(node.output, part, scales, peak_bits_for(terms));

    if (shares_[index] != kFrozen) {
      TrainedLayer layer{.node = index, .gradient = last_gradient()};
      prepare_updates(result_, shares_[index], scale_per_gain, layer);
      result_.layers.push_back(std::move(layer));
    }
    return last_gradient();
  }

  /// So that this many products with 8-bit steps fit in 32 bits.
  static int peak_bits_for(int64_t terms) {
    const int term_bits = std::bit_width(static_cast<uint64_t>(terms - 1));
    return std::clamp(23 - term_bits, 6, kUsualPeakBits);
  }

  /// Adds the gradient that is the part times `factors`, and returns the factor for a gain of 1.
  double narrow(ValueId id, const Part& part, const std::vector<double>& factors, int peak_bits) {
    const double largest = std::max(*std::max_element(factors.begin(), factors.end()), 1e-30);
    const int gain_exponent = std::ilogb(largest * part.unit * 1.001) - 14;
    const double factor_per_gain = std::ldexp(1 / part.unit, gain_exponent);

    Gradient gradient = part.gradient;
    gradient.value = id;
    double mean_gain = 1;
    for (const double factor : factors) {
      gradient.gains.push_back(static_cast<int16_t>(std::lround(factor / factor_per_gain)));
      mean_gain += gradient.gains.back() / static_cast<double>(factors.size());
    }
    // The first level is a guess that keeps a usual element at its size.
    const firmware::Ranging& a = result_.gradients[gradient.sources.front()].ranging;
    const firmware::Ranging& b = result_.gradients[gradient.sources.back()].ranging;
    const int top_bit = std::max(a.first_level + a.peak_bits, b.first_level + b.peak_bits) +
                        std::ilogb(part.growth * mean_gain) + gain_exponent;
    gradient.ranging = {
        .rise = gain_exponent + 16, .first_level = top_bit - peak_bits, .peak_bits = peak_bits};
    result_.gradients.push_back(std::move(gradient));
    return factor_per_gain;
  }

  int last_gradient() const { return static_cast<int>(result_.gradients.size()) - 1; }

  TrainingGraph& result_;
  const Graph& graph_;
  /// As trained_shares() gives them.
  std::vector<double> shares_;
  /// By ValueId: what the readers visited so far give.
  std::vector<std::optional<Part>> parts_;
  /// By ValueId: whether it depends on a trained layer. No other gradient is ever made.
  std::vector<bool> is_needed_;
};

/// By node, the share of its weights that train. Refuses a layer that no gradient reaches.
std::vector<double> trained_shares(const Graph& graph, const Selection& selection,
                                   const Objective& objective) {
  const std::vector<int> obstacles = find_obstacles(graph, objective.output);
  const int last_layer = trainable_layers(graph, objective.loss).back();

  std::vector<double> shares(graph.nodes.size(), kFrozen);
  for (int index = 0; index <= last_layer; ++index) {
    const Node& node = graph.nodes[index];
    const auto chosen = selection.weights.find(index);
    if (!has_weights(node) || obstacles[node.output] == kNoGradient) continue;
    if (index >= selection.biases_from) shares[index] = 0;
    if (chosen != selection.weights.end()) shares[index] = chosen->second;
    if (index == last_layer) shares[index] = 1;
    if (shares[index] == kFrozen || obstacles[node.output] == kReached) continue;
    const Node& obstacle = graph.nodes[obstacles[node.output]];
    refuse("layer '{}' cannot train, as no gradient passes the {}{} node '{}' after it", node.name,
           graph[obstacle.output].is_quantized() ? "" : "float ", operator_name(graph, obstacle),
           obstacle.name);
  }
  return shares;
}

/// Layers may share constants, but each trains its own.
void unshare_constants(Graph& graph, const std::vector<double>& shares) {
  const Uses uses(graph);
  for (size_t index = 0; index < shares.size(); ++index) {
    for (int input = 1; input < 3 && shares[index] != kFrozen; ++input) {
      ValueId& id = graph.nodes[index].inputs[input];
      if (uses.readers[id].size() == 1) continue;
      Value copy = graph[id];
      copy.name = fmt::format("{}.{}", copy.name, index);
      id = static_cast<ValueId>(graph.values.size());
      graph.values.push_back(std::move(copy));
    }
  }
}

}  // namespace

std::vector<int> trainable_layers(const Graph& graph, Loss loss) {
  const std::vector<int> obstacles = find_obstacles(graph, objective_of(graph, loss).output);
  std::vector<int> layers;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (has_weights(node) && obstacles[node.output] == kReached && is_int8(graph[node.output]))
      layers.push_back(index);
  }
  if (layers.empty()) refuse("no gradient reaches an int8 convolution or dense layer of the model");
  return layers;
}

TrainingGraph differentiate(Graph graph, const Selection& selection, const Recipe& recipe) {
  if (recipe.accumulation < 1)
    refuse("an update needs at least 1 sample, not {}", recipe.accumulation);
  const Objective objective = objective_of(graph, recipe.loss);
  std::vector<double> shares = trained_shares(graph, selection, objective);
  unshare_constants(graph, shares);

  TrainingGraph result{.forward = std::move(graph),
                       .objective = objective,
                       .accumulation = recipe.accumulation,
                       .uses_qas = recipe.uses_qas};
  Differentiator(result, std::move(shares)).run();
  lay_out_state(result);
  return result;
}

}  // namespace dunnock::training
