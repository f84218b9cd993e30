#include "passes/quantizer/channel_ties.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "passes/disjoint_sets.h"
#include "passes/quantizer/saturation.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

using Period = std::vector<int>;
constexpr int kFixed = ChannelTies::kFixed;

int64_t channel_count(const Value& value) { return value.shape.empty() ? 1 : value.shape.back(); }

bool is_homogeneous(const Unary& unary) {
  return unary.function == Unary::kAbs || unary.function == Unary::kLeakyRelu ||
         unary.function == Unary::kNeg;
}

class TieFinder {
 public:
  TieFinder(const Graph& graph, Factor factor)
      : graph_(graph), uses_(graph), factor_(factor), periods_(graph.values.size(), {kFixed}) {}

  ChannelTies find(const std::vector<Choice>& choices) && {
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      const Node& node = graph_.nodes[i];
      std::optional<Period> period =
          is_scalable(node) ? follow(node, choices[i] == Choice::kUnchanged) : std::nullopt;
      if (period) {
        periods_[node.output] = std::move(*period);
      } else {
        for (const ValueId id : node.inputs) fix(id);
      }
      if (uses_.is_output[node.output] || node.clamp.min > 0 || node.clamp.max < 0 ||
          (!node.clamp.is_open() && !is_by_channel(node.output))) {
        fix(node.output);
      }
    }
    for (Period& period : periods_) {
      for (int& tie : period)
        tie = sets_.leader(tie) == sets_.leader(kFixed) ? 0 : sets_.leader(tie);
    }
    return {std::move(periods_), count_};
  }

 private:
  /// Codes that a model came with are kept, but a row of them can take another scale.
  bool is_scalable(const Node& node) const {
    const auto is_real = [&](ValueId id) {
      const Value& value = graph_[id];
      return value.size() > 0 && (value.is_constant() ? !value.is_quantized() : is_float32(value));
    };
    if (has_weights(node) && has_int8_rows(graph_[node.inputs[1]]))
      return is_real(node.output) && is_real(node.inputs[0]) && is_real(node.inputs[2]);
    return is_real(node.output) && std::ranges::all_of(node.inputs, is_real);
  }

  /// The ties of the node's output, unless it stands in the way of scaling.
  std::optional<Period> follow(const Node& node, bool stays_float) {
    const ValueId x = node.inputs[0];
    if (has_weights(node)) {
      const Value& weights = graph_[node.inputs[1]];
      if (!is_by_channel(x) || (weights.is_quantized() && weights.shape.back() > 1)) fix(x);
      return fresh(channel_count(graph_[node.output]));
    }
    if (node.is<Binary>()) return follow_binary(node, stays_float);
    if (const Unary* unary = node.as<Unary>())
      return keep_if(is_homogeneous(*unary) || can_split(node), x);
    if (node.is<Identity>() || node.is<Reshape>()) return periods_[x];
    if (node.is<Pool>()) return keep_if(is_by_channel(x), x);
    if (const Reduce* reduce = node.as<Reduce>())
      return keep_if(reduce->axes.empty() || repeats_along(x, reduce->axes.back()), x);
    if (const Transpose* transpose = node.as<Transpose>()) return turned(x, *transpose);
    return follow_selection(node);
  }

  std::optional<Period> follow_selection(const Node& node) {
    const ValueId x = node.inputs[0];
    if (const Concat* concat = node.as<Concat>()) return joined(node.inputs, concat->axis);
    if (const Gather* gather = node.as<Gather>()) return picked(x, gather->axis, gather->indices);
    if (const Slice* slice = node.as<Slice>()) {
      std::vector<int64_t> indices;
      for (int64_t i = 0; i < slice->count; ++i) indices.push_back(slice->start + i * slice->step);
      return picked(x, slice->axis, indices);
    }
    const Pad* pad = node.as<Pad>();
    if (pad == nullptr || pad->value != 0 || !is_by_channel(x)) return std::nullopt;
    Period period = fresh(channel_count(graph_[node.output]));
    std::ranges::copy(repeated(x, channel_count(graph_[x])), period.begin() + pad->before.back());
    return period;
  }

  std::optional<Period> follow_binary(const Node& node, bool stays_float) {
    const Binary::Function function = node.as<Binary>()->function;
    const bool has_table = channel_constant_side(graph_, node).has_value();
    ValueId a = node.inputs[0];
    ValueId b = node.inputs[1];
    if (function == Binary::kMul && stays_float && has_table) {
      // Such as layer norm's weights, which take any scale as long as they are not rounded.
      for (const ValueId id : node.inputs) fix(id);
      return fresh(channel_count(graph_[node.output]));
    }
    if (function == Binary::kMul) {
      const bool is_b_smaller = graph_[b].size() <= graph_[a].size();
      const bool follows_b =
          graph_[a].is_constant() ||
          (!graph_[b].is_constant() && is_b_smaller == (factor_ == Factor::kGate));
      if (follows_b) std::swap(a, b);
    }
    if (function == Binary::kMul || function == Binary::kDiv || function == Binary::kPRelu) {
      fix(b);
      return keep_if(has_channels_of(a, node.output), a);
    }
    if (function != Binary::kAdd && function != Binary::kSub && function != Binary::kMax &&
        function != Binary::kMin) {
      return std::nullopt;
    }
    if (!has_channels_of(a, node.output) || !has_channels_of(b, node.output)) return std::nullopt;
    if (has_table) return periods_[graph_[a].is_constant() ? b : a];
    return tied(node.inputs, channel_count(graph_[node.output]));
  }

  /// Its input's clamp is widened with the scales, so nothing else may depend on that.
  bool can_split(const Node& node) const {
    const int writer = uses_.writer[node.inputs[0]];
    return factor_ == Factor::kFeatures && gate_of(node) && writer != Uses::kNone &&
           has_weights(graph_.nodes[writer]) && uses_.sole_reader(node.inputs[0]) != Uses::kNone &&
           graph_.nodes[writer].clamp == Clamp{.min = saturation_of(*node.as<Unary>()).min};
  }

  /// It may move the axes along which the ties repeat, or those of one period, as a shuffle does.
  std::optional<Period> turned(ValueId id, const Transpose& transpose) const {
    std::vector<int> moved;
    for (int axis = 0; axis < std::ssize(transpose.permutation); ++axis) {
      if (transpose.permutation[axis] != axis) moved.push_back(axis);
    }
    if (moved.empty() || repeats_along(id, moved.back())) return periods_[id];
    Shape shape = graph_[id].shape;
    std::fill_n(shape.begin(), moved.front(), 1);
    if (element_count(shape) != std::ssize(periods_[id])) return std::nullopt;
    Period period;
    transpose.view(shape).for_each(
        [&](int64_t, int64_t from) { period.push_back(periods_[id][from]); });
    return period;
  }

  Period picked(ValueId id, int axis, const std::vector<int64_t>& indices) const {
    if (repeats_along(id, axis)) return periods_[id];
    const Shape& shape = graph_[id].shape;
    const int64_t inner = extent(shape, axis + 1, shape.size());
    const Period whole = repeated(id, std::lcm(shape[axis] * inner, std::ssize(periods_[id])));
    Period period;
    for (auto row = whole.begin(); row != whole.end(); row += shape[axis] * inner) {
      for (const int64_t index : indices)
        period.insert(period.end(), row + index * inner, row + (index + 1) * inner);
    }
    return period;
  }

  std::optional<Period> joined(const std::vector<ValueId>& ids, int axis) {
    const auto all = [&](auto&& is_so) { return std::ranges::all_of(ids, is_so); };
    if (!all([&](ValueId id) { return is_by_channel(id); })) return std::nullopt;
    if (axis + 1 < std::ssize(graph_[ids[0]].shape))
      return tied(ids, channel_count(graph_[ids[0]]));
    Period period;
    for (const ValueId id : ids)
      std::ranges::copy(repeated(id, channel_count(graph_[id])), std::back_inserter(period));
    return period;
  }

  Period tied(const std::vector<ValueId>& ids, int64_t channels) {
    Period period = repeated(ids[0], channels);
    for (const ValueId id : ids) {
      const Period other = repeated(id, channels);
      for (int64_t i = 0; i < channels; ++i) sets_.join(other[i], period[i]);
    }
    return period;
  }

  Period repeated(ValueId id, int64_t size) const {
    Period period(size);
    for (int64_t i = 0; i < size; ++i) period[i] = periods_[id][i % periods_[id].size()];
    return period;
  }

  /// Whether the ties are the same at every index on this axis and on those before it.
  bool repeats_along(ValueId id, int axis) const {
    const Shape& shape = graph_[id].shape;
    return extent(shape, axis + 1, shape.size()) % std::ssize(periods_[id]) == 0;
  }
  bool is_by_channel(ValueId id) const {
    return !graph_[id].shape.empty() && channel_count(graph_[id]) % std::ssize(periods_[id]) == 0;
  }
  bool has_channels_of(ValueId id, ValueId other) const {
    return is_by_channel(id) && channel_count(graph_[id]) == channel_count(graph_[other]);
  }

  std::optional<Period> keep_if(bool is_kept, ValueId id) const {
    return is_kept ? std::optional(periods_[id]) : std::nullopt;
  }

  Period fresh(int64_t size) {
    Period period(size);
    std::iota(period.begin(), period.end(), count_);
    count_ += static_cast<int>(size);
    sets_.grow_to(count_);
    return period;
  }

  void fix(ValueId id) {
    for (const int tie : periods_[id]) sets_.join(tie, kFixed);
  }

  const Graph& graph_;
  Uses uses_;
  Factor factor_;
  std::vector<Period> periods_;
  int count_ = 1;
  DisjointSets sets_{1};
};

}  // namespace

bool ChannelTies::are_by_channel(const Graph& graph, ValueId id) const {
  return channel_count(graph[id]) % std::ssize(periods[id]) == 0;
}

ChannelTies find_channel_ties(const Graph& graph, const std::vector<Choice>& choices,
                              Factor factor) {
  return TieFinder(graph, factor).find(choices);
}

std::optional<Unary> gate_of(const Node& node) {
  const Unary* unary = node.as<Unary>();
  if (unary != nullptr && unary->function == Unary::kSilu) return Unary{Unary::kSigmoid};
  if (unary != nullptr && unary->function == Unary::kHardSwish)
    return Unary{Unary::kHardSigmoid, 1.0F / 6, 0.5F};
  return std::nullopt;
}

std::optional<int> channel_constant_side(const Graph& graph, const Node& node) {
  if (!node.is<Binary>()) return std::nullopt;
  for (const int side : {0, 1}) {
    const Value& value = graph[node.inputs[side]];
    const bool has_channels =
        !value.shape.empty() && value.shape.back() == channel_count(graph[node.output]);
    if (value.is_constant() && has_channels) return side;
  }
  return std::nullopt;
}

}  // namespace dunnock
