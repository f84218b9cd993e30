#pragma once

#include <span>
#include <vector>

#include "passes/quantizer/histogram.h"

namespace dunnock {

/// What each index on the last axis held, over float tensors of one shape.
class ChannelStats {
 public:
  /// Returns the range of zero and all values so far, which is NaN if any of them is not finite.
  Range add(std::span<const float> values, size_t channels);
  /// As if the channel's values had been `factor` times as large. It is positive.
  void scale(size_t channel, float factor);

  /// 0 if nothing was added.
  size_t size() const { return channels_.size(); }
  /// Of zero and all the channel's values.
  Range range(size_t channel) const { return channels_[channel].range; }
  double mean(size_t channel) const { return channels_[channel].sum / rows_; }
  /// The mean square.
  double energy(size_t channel) const { return channels_[channel].squares / rows_; }
  double variance(size_t channel) const;
  /// How many of its values were not zero, and what share that is.
  double active_count(size_t channel) const { return channels_[channel].active; }
  double active_share(size_t channel) const { return channels_[channel].active / rows_; }

 private:
  struct Channel {
    Range range;
    double sum = 0;
    double squares = 0;
    double active = 0;
  };

  template <typename Lanes>
  void add_lanes(std::span<const float> values, size_t first);

  std::vector<Channel> channels_;
  double rows_ = 0;
};

}  // namespace dunnock
