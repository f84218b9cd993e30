// Widening a narrow channel gives it more codes, and takes codes from the weights that read it. So
// a few sets of scales are tried, from none to equal ranges, on a model of both errors. Each region
// of tensors that share ties gets its best.

#include "passes/quantizer/channel_scales.h"

#include <algorithm>
#include <cmath>

#include "passes/disjoint_sets.h"
#include "passes/quantizer/error_model.h"

namespace dunnock {
namespace {

constexpr float kGreatestScale = 0x1p16F;
constexpr double kStrengths[] = {0.25, 0.5, 0.75, 1};
/// A region is left alone unless this share of its error goes.
constexpr double kLeastGain = 0.1;
/// Splitting an activation costs two more passes over its tensor, so the error that goes must be at
/// least this share of the readers' signal.
constexpr double kLeastGainOfSplit = 1e-3;
/// A channel may reach this many times as far as was seen, and more if it was seldom active.
constexpr double kHeadroom = 1.25;
constexpr double kHeadroomOfOneValue = 8;
/// That is measured from this share of the way to its mean.
constexpr double kSteadyShareOfMean = 0.9;

Range whole_range(const ChannelStats& stats) {
  Range whole;
  for (size_t channel = 0; channel < stats.size(); ++channel)
    whole = whole.with(stats.range(channel));
  return whole;
}

/// How much of `whole` a channel fills. It may also use half as much on the other side of zero.
float share_of(Range channel, Range whole) {
  const float above = std::max(whole.max, -whole.min / 2);
  const float below = std::min(whole.min, -whole.max / 2);
  return above > 0 ? std::max(channel.max / above, channel.min / below) : 0;
}

class ScaleChooser {
 public:
  ScaleChooser(const Graph& graph, const Calibration& calibration, const ChannelTies& ties,
               const std::vector<Choice>& choices)
      : graph_(graph),
        calibration_(calibration),
        ties_(ties),
        choices_(choices),
        regions_(ties.count),
        is_split_(ties.count),
        limits_(ties.count, kGreatestScale) {
    const Uses uses(graph);
    limits_[ChannelTies::kFixed] = 1;
    for (const Node& node : graph.nodes) {
      const int first = ties_.free_tie(node.output);
      for (const int tie : ties.periods[node.output]) {
        if (tie != ChannelTies::kFixed) regions_.join(tie, first);
        if (gate_of(node)) is_split_[tie] = true;
      }
      if (first == ChannelTies::kFixed || !ties.are_by_channel(graph, node.output)) continue;
      tensors_.push_back(node.output);
      const int reader = uses.sole_reader(node.output);
      const bool is_widened = reader != Uses::kNone && gate_of(graph.nodes[reader]);
      limit_scales(node.output, is_widened ? Clamp{} : node.clamp);
    }
  }

  std::vector<float> choose() {
    std::vector<float> best(ties_.count, 1);
    std::vector<double> least = errors_to_beat(best);
    for (const bool is_by_region : {false, true}) {
      const std::vector<float> shares = filled_shares(is_by_region);
      for (const double strength : kStrengths) {
        const std::vector<float> scales = scales_for(shares, strength);
        const std::vector<double> errors = errors_with(scales);
        for (int tie = 0; tie < ties_.count; ++tie) {
          if (errors[regions_.leader(tie)] < least[regions_.leader(tie)]) best[tie] = scales[tie];
        }
        for (int tie = 0; tie < ties_.count; ++tie) least[tie] = std::min(least[tie], errors[tie]);
      }
    }
    return best;
  }

 private:
  /// No channel is widened into a clamp such as ReLU6's, which stays where it is.
  void limit_scales(ValueId id, Clamp clamp) {
    const ChannelStats& stats = calibration_.channels[id];
    for (size_t channel = 0; channel < stats.size(); ++channel) {
      const Range range = likely_range(stats, channel);
      float& limit = limits_[ties_.of(id, channel)];
      if (!calibration_.histograms[id].is_finite()) limit = 1;
      if (clamp.max > 0 && range.max > 0) limit = std::min(limit, clamp.max / range.max);
      if (clamp.min < 0 && range.min < 0) limit = std::min(limit, clamp.min / range.min);
    }
  }

  /// By tie, the most that it fills of the range of one of its tensors, or of its whole region.
  std::vector<float> filled_shares(bool is_by_region) {
    std::vector<Range> region_ranges(ties_.count);
    for (const ValueId id : tensors_) {
      Range& range = region_ranges[regions_.leader(ties_.free_tie(id))];
      range = range.with(whole_range(calibration_.channels[id]));
    }
    std::vector<float> shares(ties_.count);
    for (const ValueId id : tensors_) {
      const ChannelStats& stats = calibration_.channels[id];
      const Range whole =
          is_by_region ? region_ranges[regions_.leader(ties_.free_tie(id))] : whole_range(stats);
      for (size_t channel = 0; channel < stats.size(); ++channel) {
        float& share = shares[ties_.of(id, channel)];
        share = std::max(share, share_of(likely_range(stats, channel), whole));
      }
    }
    return shares;
  }

  std::vector<float> scales_for(const std::vector<float>& shares, double strength) const {
    std::vector<float> scales(ties_.count, 1);
    for (int tie = 0; tie < ties_.count; ++tie) {
      if (!(shares[tie] > 0)) continue;
      const auto wanted = static_cast<float>(std::pow(shares[tie], -strength));
      scales[tie] = std::max(1.0F, std::min(wanted, limits_[tie]));
      if (is_split_[tie]) scales[tie] = kGateFractions / std::ceil(kGateFractions / scales[tie]);
    }
    return scales;
  }

  /// By the leader of each region.
  std::vector<double> errors_with(const std::vector<float>& scales) {
    std::vector<double> errors(ties_.count);
    for (const auto& [input, error] : layer_errors(graph_, calibration_, ties_, choices_, scales))
      errors[regions_.leader(ties_.free_tie(input))] += error;
    return errors;
  }

  std::vector<double> errors_to_beat(const std::vector<float>& ones) {
    const std::vector<double> unscaled = errors_with(ones);
    std::vector<double> errors = unscaled;
    for (int tie = 0; tie < ties_.count; ++tie) {
      const int region = regions_.leader(tie);
      const double gain =
          std::max(unscaled[region] * kLeastGain, is_split_[tie] ? kLeastGainOfSplit : 0);
      errors[region] = std::min(errors[region], unscaled[region] - gain);
    }
    return errors;
  }

  const Graph& graph_;
  const Calibration& calibration_;
  const ChannelTies& ties_;
  const std::vector<Choice>& choices_;
  DisjointSets regions_;
  std::vector<bool> is_split_;
  std::vector<float> limits_;
  /// The values that have both ties and statistics for each channel.
  std::vector<ValueId> tensors_;
};

}  // namespace

std::vector<float> choose_channel_scales(const Graph& graph, const Calibration& calibration,
                                         const ChannelTies& ties,
                                         const std::vector<Choice>& choices) {
  return ScaleChooser(graph, calibration, ties, choices).choose();
}

Range likely_range(const ChannelStats& stats, size_t channel) {
  const auto headroom = static_cast<float>(
      kHeadroom + kHeadroomOfOneValue / std::sqrt(1 + stats.active_count(channel)));
  // A channel that stays close to its mean, as many gates do, will not stray far from it.
  const auto steady = static_cast<float>(kSteadyShareOfMean * stats.mean(channel));
  const Range from = Range{}.with({steady, steady});
  const Range seen = stats.range(channel);
  return {from.min + (seen.min - from.min) * headroom, from.max + (seen.max - from.max) * headroom};
}

}  // namespace dunnock
