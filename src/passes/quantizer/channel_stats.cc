#include "passes/quantizer/channel_stats.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace dunnock {
namespace {

/// Few enough to stay in the cache while their columns are read, and for sums in float.
constexpr size_t kValuesAtOnce = 8192;
constexpr size_t kLeastRowsAtOnce = 64;

}  // namespace

/// Independent lanes, which the compiler makes vectors of.
template <size_t kLanes>
Range ChannelStats::add_lanes(std::span<const float> values, size_t first, size_t row_size) {
  std::array<float, kLanes> low{};
  std::array<float, kLanes> high{};
  std::array<float, kLanes> sums{};
  std::array<float, kLanes> squares{};
  std::array<float, kLanes> active{};
  for (size_t at = first; at < values.size(); at += row_size) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const float value = values[at + lane];
      low[lane] = std::min(low[lane], value);
      high[lane] = std::max(high[lane], value);
      sums[lane] += value;
      squares[lane] += value * value;
      active[lane] += value != 0 ? 1.0F : 0.0F;
    }
  }
  Range all;
  for (size_t lane = 0; lane < kLanes; ++lane) {
    Channel& channel = channels_[first + lane];
    channel.range = channel.range.with({low[lane], high[lane]});
    channel.sum += sums[lane];
    channel.squares += squares[lane];
    channel.active += active[lane];
    all = all.with({low[lane], high[lane]});
  }
  return all;
}

Range ChannelStats::add(std::span<const float> values, size_t channels) {
  if (values.empty()) return {};
  channels_.resize(channels);
  rows_ += static_cast<double>(values.size() / channels);
  const size_t part_size = std::max(kValuesAtOnce / channels, kLeastRowsAtOnce) * channels;
  Range all;
  for (size_t start = 0; start < values.size(); start += part_size) {
    const auto part = values.subspan(start, std::min(part_size, values.size() - start));
    size_t first = 0;
    for (; first + 8 <= channels; first += 8) all = all.with(add_lanes<8>(part, first, channels));
    for (; first < channels; ++first) all = all.with(add_lanes<1>(part, first, channels));
  }
  const auto is_finite = [](const Channel& channel) { return std::isfinite(channel.sum); };
  return std::ranges::all_of(channels_, is_finite) ? all : Range{NAN, NAN};
}

void ChannelStats::scale(size_t channel, float factor) {
  Channel& scaled = channels_[channel];
  scaled.range = {scaled.range.min * factor, scaled.range.max * factor};
  scaled.sum *= factor;
  scaled.squares *= double{factor} * factor;
}

double ChannelStats::variance(size_t channel) const {
  return std::max(0.0, energy(channel) - mean(channel) * mean(channel));
}

}  // namespace dunnock
