#include "passes/quantizer/error_model.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "passes/quantizer/error_feedback.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

/// A row's error is held against its own variance, and this share of the layer's mean variance.
constexpr double kVarianceFloor = 0.01;
constexpr int64_t kWeightsTriedInLayer = 1 << 13;
constexpr int64_t kLeastRowsTried = 8;

/// The error in a layer's results as a share of their variance, given the scales of its input.
class LayerNoise {
 public:
  LayerNoise(const Graph& graph, const Calibration& calibration, const Node& node)
      : input_(calibration.channels[node.inputs[0]]),
        output_(calibration.channels[node.output]),
        depth_(graph[node.inputs[1]].shape.back()),
        rows_in_group_(std::ssize(output_) * depth_ / std::ssize(input_)),
        weights_(graph[node.inputs[1]].constant) {
    if (!is_float32(graph[node.inputs[1]]))
      weights_ = std::make_shared<Tensor>(float_values(graph[node.inputs[1]]));
    for (size_t row = 0; row < output_.size(); ++row)
      floor_ += kVarianceFloor * output_.variance(row) / static_cast<double>(output_.size());
  }

  /// `noise` is the variance of each input channel's error, before scaling.
  double with(const std::vector<float>& scales, const std::vector<float>& noise) const {
    std::vector<Column> columns;
    for (size_t i = 0; i < scales.size(); ++i) {
      const float gain = scales[i] * scales[i];
      columns.push_back({1 / scales[i], static_cast<float>(input_.variance(i)) * gain,
                         noise[i % noise.size()] * gain});
    }
    const int64_t rows = std::ssize(output_);
    const int64_t row_size = weights_->size() / rows;
    const int64_t tried =
        std::min(rows, std::max(kWeightsTriedInLayer / row_size, kLeastRowsTried));
    double sum = 0;
    for (int64_t i = 0; i < tried && floor_ > 0; ++i) {
      const int64_t row = i * rows / tried;
      const double error = row_error(weights_->values<float>().subspan(row * row_size, row_size),
                                     &columns[row / rows_in_group_ * depth_]);
      sum += std::min(1.0, error * output_.active_share(row) / (output_.variance(row) + floor_));
    }
    return sum / static_cast<double>(tried);
  }

 private:
  /// An input channel after scaling.
  struct Column {
    float weight_factor;
    float variance;
    float rounding_variance;
  };

  /// The weights are really rounded, because some models' are on the steps of int8 already.
  double row_error(std::span<const float> row, const Column* columns) const {
    const auto for_each_weight = [&](auto&& visit) {
      for (size_t tap = 0; tap < row.size(); tap += depth_) {
        for (int64_t i = 0; i < depth_; ++i)
          visit(row[tap + i] * columns[i].weight_factor, columns[i]);
      }
    };
    float largest = 0;
    for_each_weight(
        [&](float weight, const Column&) { largest = std::max(largest, std::abs(weight)); });
    const float step = largest / 127;
    if (!std::isnormal(step)) return 0;
    double error = 0;
    for_each_weight([&](float weight, const Column& column) {
      const float rounding = nearest_whole(weight / step) * step - weight;
      error += weight * weight * column.rounding_variance + rounding * rounding * column.variance;
    });
    return error;
  }

  const ChannelStats& input_;
  const ChannelStats& output_;
  int64_t depth_;
  int64_t rows_in_group_;
  std::shared_ptr<const Tensor> weights_;
  double floor_ = 0;
};

/// The variance of the error that rounding leaves in each channel since the last layer, in the
/// units before scaling. It is by ValueId, and repeats as the ties do.
class ActivationNoise {
 public:
  ActivationNoise(const Graph& graph, const Calibration& calibration, const ChannelTies& ties,
                  const std::vector<Choice>& choices, const std::vector<float>& scales)
      : graph_(graph),
        calibration_(calibration),
        ties_(ties),
        scales_(scales),
        noise_(graph.values.size()),
        by_tie_(ties.count) {
    const Uses uses(graph);
    const auto is_rounded = [&](int node) {
      return choices[node] == Choice::kInt8 || is_layer(graph.nodes[node]);
    };
    for (int i = 0; i < std::ssize(graph.nodes); ++i) {
      const Node& node = graph.nodes[i];
      if (ties.free_tie(node.output) == ChannelTies::kFixed) continue;
      noise_[node.output].resize(ties.are_by_channel(graph, node.output)
                                     ? graph[node.output].shape.back()
                                     : std::ssize(ties.periods[node.output]));
      if (!has_weights(node)) inherit(node);
      if (is_rounded(i) || std::ranges::any_of(uses.readers[node.output], is_rounded)) round(node);
    }
  }

  const std::vector<float>& operator[](ValueId id) const { return noise_[id]; }

 private:
  void inherit(const Node& node) {
    std::vector<float>& noise = noise_[node.output];
    // A mean cancels most of the error. A product shrinks it as it does the signal.
    const bool is_mean = (node.is<Pool>() || node.is<Reduce>()) && !selects_values(node);
    const bool is_product =
        node.op == Op{Binary{Binary::kMul}} || node.op == Op{Binary{Binary::kDiv}};
    for (size_t i = 0; i < noise.size(); ++i) by_tie_[ties_.of(node.output, i)] = 0;
    for (const ValueId id : node.inputs) {
      for (size_t i = 0; i < noise_[id].size(); ++i) {
        const double gain = is_mean ? 0.1 : is_product ? energy_gain(id, node.output, i) : 1;
        float& sum = by_tie_[ties_.of(id, i)];
        const auto part = static_cast<float>(noise_[id][i] * gain);
        sum = node.is<Binary>() ? sum + part : std::max(sum, part);
      }
    }
    for (size_t i = 0; i < noise.size(); ++i) noise[i] = by_tie_[ties_.of(node.output, i)];
  }

  double energy_gain(ValueId from, ValueId to, size_t channel) const {
    const double energy = calibration_.channels[from].energy(channel);
    return energy > 0 && channel < calibration_.channels[to].size()
               ? calibration_.channels[to].energy(channel) / energy
               : 0;
  }

  void round(const Node& node) {
    if (!ties_.are_by_channel(graph_, node.output)) return;
    const ChannelStats& stats = calibration_.channels[node.output];
    const auto scale = [&](size_t i) { return scales_[ties_.of(node.output, i)]; };
    Range whole;
    for (size_t i = 0; i < stats.size(); ++i)
      whole = whole.with({stats.range(i).min * scale(i), stats.range(i).max * scale(i)});
    // What only selects or joins values shares their steps.
    const bool rounds_again = !selects_values(node) && !node.is<Concat>();
    for (size_t i = 0; i < stats.size(); ++i) {
      const double step = whole.width() / 255 / scale(i);
      const auto own =
          static_cast<float>(std::min(step * step / 12 * stats.active_share(i), stats.energy(i)));
      float& noise = noise_[node.output][i];
      noise = rounds_again ? noise + own : std::max(noise, own);
    }
  }

  const Graph& graph_;
  const Calibration& calibration_;
  const ChannelTies& ties_;
  const std::vector<float>& scales_;
  std::vector<std::vector<float>> noise_;
  std::vector<float> by_tie_;
};

}  // namespace

std::vector<std::pair<ValueId, double>> layer_errors(const Graph& graph,
                                                     const Calibration& calibration,
                                                     const ChannelTies& ties,
                                                     const std::vector<Choice>& choices,
                                                     const std::vector<float>& scales) {
  const ActivationNoise noise(graph, calibration, ties, choices, scales);
  std::vector<std::pair<ValueId, double>> errors;
  for (const Node& node : graph.nodes) {
    const ValueId input = node.inputs[0];
    if (!has_weights(node) || ties.free_tie(input) == ChannelTies::kFixed) continue;
    std::vector<float> input_scales(graph[input].shape.back());
    for (size_t i = 0; i < input_scales.size(); ++i) input_scales[i] = scales[ties.of(input, i)];
    errors.emplace_back(input,
                        LayerNoise(graph, calibration, node).with(input_scales, noise[input]));
  }
  return errors;
}

}  // namespace dunnock
