// A channel is needed if it reaches an output through weights that are not zero, and its readers
// cannot take it into their biases. Values joined by depthwise layers, adds and the like have one
// set of channels, and keep those that any of them needs.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "passes/channel_bounds.h"
#include "passes/disjoint_sets.h"
#include "passes/passes.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

/// Kernels read the channels of a pixel a word at a time, and a ragged end costs more than it
/// saves.
constexpr int64_t kChannelMultiple = 4;

using Channels = std::vector<int64_t>;

struct ColumnRun {
  int64_t first;
  int64_t count;
  bool is_needed;
};

std::vector<ColumnRun> runs_of(const Channels& columns, const std::vector<bool>& is_needed) {
  std::vector<ColumnRun> runs;
  for (const int64_t column : columns) {
    if (runs.empty() || runs.back().first + runs.back().count != column ||
        runs.back().is_needed != is_needed[column]) {
      runs.push_back({column, 0, is_needed[column]});
    }
    ++runs.back().count;
  }
  return runs;
}

/// The chosen indices on axis 0 and on the last axis. Columns that are not needed become zeros.
ValueId add_selection(Graph& graph, Value value, const Channels& rows, const Channels& columns,
                      const std::vector<bool>& is_column_needed) {
  const int64_t depth = value.shape.back();
  const int64_t taps = extent(value.shape, 1, value.shape.size() - 1);
  value.shape.front() = std::ssize(rows);
  value.shape.back() = std::ssize(columns);
  Tensor tensor(value.encoding.dtype, value.shape);
  Encoding encoding = value.encoding.is_per_axis() ? Encoding{} : value.encoding;
  const std::vector<ColumnRun> runs = runs_of(columns, is_column_needed);
  const auto width = static_cast<int64_t>(size_of(tensor.dtype()));
  int64_t to = 0;
  for (const int64_t row : rows) {
    const int32_t zero = value.is_quantized() ? value.encoding.zero_point(row) : 0;
    if (value.encoding.is_per_axis()) {
      encoding.scales.push_back(value.encoding.scale(row));
      encoding.zero_points.push_back(zero);
    }
    for (int64_t tap = row * taps; tap < (row + 1) * taps; ++tap) {
      for (const ColumnRun& run : runs) {
        if (run.is_needed) {
          std::memcpy(&tensor.bytes()[to * width],
                      &value.constant->bytes()[(tap * depth + run.first) * width],
                      run.count * width);
        }
        for (int64_t i = 0; !run.is_needed && zero != 0 && i < run.count; ++i)
          tensor.set(to + i, zero);
        to += run.count;
      }
    }
  }
  return graph.add_constant(value.name, std::move(tensor), std::move(encoding));
}

class DeadChannelRemover {
 public:
  explicit DeadChannelRemover(Graph& graph)
      : graph_(graph),
        bounds_(channel_bounds(graph)),
        groups_(graph.values.size()),
        is_needed_(graph.values.size()),
        kept_(graph.values.size()) {
    for (size_t id = 0; id < bounds_.size(); ++id) is_needed_[id].resize(bounds_[id].size());
    for (const Node& node : graph.nodes) roles_.push_back(channel_role(graph, node));
  }

  void run() {
    for (const ValueId output : graph_.outputs) need_all(output);
    for (size_t i = roles_.size(); i-- > 0;) find_needs(graph_.nodes[i], roles_[i]);
    choose_channels();
    for (size_t i = 0; i < roles_.size(); ++i) {
      if (roles_[i] != ChannelRole::kOther) shrink(graph_.nodes[i], roles_[i]);
    }
  }

 private:
  void need_all(ValueId id) { std::fill(is_needed_[id].begin(), is_needed_[id].end(), true); }

  void find_needs(const Node& node, ChannelRole role) {
    if (role == ChannelRole::kMixes) return find_needs_of_layer(node);
    for (const ValueId input : node.inputs) {
      if (role == ChannelRole::kOther) need_all(input);
      if (role == ChannelRole::kOther || graph_[input].is_constant()) continue;
      groups_.join(input, node.output);
      for (size_t channel = 0; channel < is_needed_[input].size(); ++channel) {
        if (is_needed_[node.output][channel]) is_needed_[input][channel] = true;
      }
    }
  }

  /// Needs the channels that a needed row reads, but for the constant ones that its bias can hold.
  void find_needs_of_layer(const Node& node) {
    const ValueId input = node.inputs[0];
    const bool is_padded = node.is<Conv>() && node.as<Conv>()->window.is_padded();
    const bool folds_any_constant = !is_padded && can_bias_hold_constants(node);
    Channels undecided;
    for (int64_t channel = 0; channel < std::ssize(bounds_[input]); ++channel) {
      const Bounds& bounds = bounds_[input][channel];
      if (!bounds.is_constant() || (bounds.low != 0 && !folds_any_constant))
        undecided.push_back(channel);
    }
    WeightRows weights(graph_, node);
    for (size_t row = 0; row < is_needed_[node.output].size() && !undecided.empty(); ++row) {
      if (!is_needed_[node.output][row]) continue;
      const std::span<const double> values = weights.row(row);
      std::erase_if(undecided, [&](int64_t channel) {
        for (size_t i = channel; i < values.size(); i += weights.depth()) {
          if (values[i] != 0) is_needed_[input][channel] = true;
        }
        return is_needed_[input][channel];
      });
    }
  }

  Channels nonzero_constants(ValueId id) const {
    Channels channels;
    for (int64_t channel = 0; channel < std::ssize(bounds_[id]); ++channel) {
      const Bounds& bounds = bounds_[id][channel];
      if (bounds.is_constant() && bounds.low != 0) channels.push_back(channel);
    }
    return channels;
  }

  /// Whether the bias stays in its type, whichever of the constant channels go into it.
  bool can_bias_hold_constants(const Node& node) const {
    const Value& bias = graph_[node.inputs[2]];
    if (!graph_[node.output].is_quantized()) return true;
    const std::vector<Bounds>& inputs = bounds_[node.inputs[0]];
    const Channels constants = nonzero_constants(node.inputs[0]);
    WeightRows weights(graph_, node);
    for (int64_t row = 0; row < bias.size() && !constants.empty(); ++row) {
      if (!is_needed_[node.output][row]) continue;
      double reach = std::abs(bias.constant->get(row));
      const std::span<const double> values = weights.row(row);
      for (size_t tap = 0; tap < values.size(); tap += inputs.size()) {
        for (const int64_t channel : constants)
          reach += std::abs(values[tap + channel] * inputs[channel].low);
      }
      if (reach > INT32_MAX) return false;
    }
    return true;
  }

  void choose_channels() {
    std::vector<std::vector<bool>> is_kept = is_needed_;
    for (ValueId id = 0; id < std::ssize(is_needed_); ++id) {
      std::vector<bool>& group = is_kept[groups_.leader(id)];
      for (size_t channel = 0; channel < is_needed_[id].size(); ++channel) {
        if (is_needed_[id][channel]) group[channel] = true;
      }
    }
    const auto keep_all = [&](ValueId id) {
      std::vector<bool>& group = is_kept[groups_.leader(id)];
      std::fill(group.begin(), group.end(), true);
    };
    for (const ValueId input : graph_.inputs) keep_all(input);
    for (size_t i = 0; i < roles_.size(); ++i) {
      if (roles_[i] == ChannelRole::kOther) keep_all(graph_.nodes[i].output);
    }

    for (size_t id = 0; id < is_kept.size(); ++id) {
      const int64_t count = std::count(is_kept[id].begin(), is_kept[id].end(), true);
      int64_t spare = round_up(std::max<int64_t>(count, 1), kChannelMultiple) - count;
      for (int64_t channel = 0; channel < std::ssize(is_kept[id]); ++channel) {
        if (is_kept[id][channel] || spare-- > 0) kept_[id].push_back(channel);
      }
    }
  }

  const Channels& kept(ValueId id) { return kept_[groups_.leader(id)]; }
  bool loses_channels(ValueId id) { return kept(id).size() < bounds_[id].size(); }

  void shrink(Node& node, ChannelRole role) {
    const ValueId input = node.inputs[0];
    const Channels& rows = kept(node.output);
    if (role == ChannelRole::kMixes) {
      // A channel that is kept but not needed may no longer hold its true value.
      if (!loses_channels(node.output) && std::ranges::count(is_needed_[input], false) == 0) return;
      node.inputs[2] = add_bias(node, rows, true);
      node.inputs[1] =
          add_selection(graph_, graph_[node.inputs[1]], rows, kept(input), is_needed_[input]);
    } else if (!loses_channels(node.output)) {
      return;
    } else if (Conv* depthwise = node.as<Conv>()) {
      node.inputs[2] = add_bias(node, rows, false);
      node.inputs[1] = add_selection(graph_, graph_[node.inputs[1]], rows, {0}, {true});
      depthwise->groups = std::ssize(rows);
    } else if (Reshape* reshape = node.as<Reshape>()) {
      reshape->shape.back() = std::ssize(rows);
    }
    graph_[node.output].shape.back() = std::ssize(rows);
  }

  /// The chosen rows of the bias, with what the constant channels that are not needed add to them.
  ValueId add_bias(const Node& node, const Channels& rows, bool folds) {
    const ValueId input = node.inputs[0];
    const Value& bias = graph_[node.inputs[2]];
    const std::vector<double> values = reals_of(*bias.constant, bias.encoding);
    Tensor tensor(graph_[node.output].is_quantized() ? DType::kInt32 : DType::kFloat32,
                  {std::ssize(rows)});
    Channels folded = folds ? nonzero_constants(input) : Channels();
    std::erase_if(folded, [&](int64_t channel) { return is_needed_[input][channel]; });
    WeightRows weights(graph_, node);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      double sum = values[rows[i]];
      const std::span<const double> row =
          folded.empty() ? std::span<double>() : weights.row(rows[i]);
      for (size_t tap = 0; tap < row.size(); tap += weights.depth()) {
        for (const int64_t channel : folded)
          sum += row[tap + channel] * bounds_[input][channel].low;
      }
      tensor.set(i, sum);
    }
    return graph_.add_constant(bias.name, std::move(tensor));
  }

  Graph& graph_;
  std::vector<ChannelRole> roles_;
  // These are by ValueId.
  std::vector<std::vector<Bounds>> bounds_;
  DisjointSets groups_;
  std::vector<std::vector<bool>> is_needed_;
  std::vector<Channels> kept_;
};

}  // namespace

void remove_dead_channels(Graph& graph) { DeadChannelRemover(graph).run(); }

}  // namespace dunnock
