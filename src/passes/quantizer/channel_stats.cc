#include "passes/quantizer/channel_stats.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace dunnock {
namespace {

/// Few enough to stay in the cache while their columns are read, and for sums in float.
constexpr size_t kValuesAtOnce = 8192;
constexpr size_t kLeastRowsAtOnce = 64;

/// The compiler does not make vectors of float minima by itself.
using FourFloats = float __attribute__((vector_size(16)));

template <typename Lanes>
struct LaneSums {
  Lanes low{}, high{}, sum{}, squares{}, active{};

  void add(const float* values) {
    Lanes value;
    std::memcpy(&value, values, sizeof value);
    low = low < value ? low : value;
    high = high > value ? high : value;
    sum += value;
    squares += value * value;
    active += value != 0 ? Lanes{} + 1 : Lanes{};
  }
};

}  // namespace

template <typename Lanes>
void ChannelStats::add_lanes(std::span<const float> values, size_t first) {
  LaneSums<Lanes> sums;
  for (size_t at = first; at < values.size(); at += size()) sums.add(&values[at]);
  constexpr size_t kLanes = sizeof(Lanes) / size_t{4};
  const auto lanes = std::bit_cast<LaneSums<std::array<float, kLanes>>>(sums);
  for (size_t i = 0; i < kLanes; ++i) {
    Channel& channel = channels_[first + i];
    channel.range = channel.range.with({lanes.low[i], lanes.high[i]});
    channel.sum += lanes.sum[i];
    channel.squares += lanes.squares[i];
    channel.active += lanes.active[i];
  }
}

Range ChannelStats::add(std::span<const float> values, size_t channels) {
  if (values.empty()) return {};
  channels_.resize(channels);
  rows_ += static_cast<double>(values.size()) / static_cast<double>(channels);
  const size_t part_size = std::max(kValuesAtOnce / channels, kLeastRowsAtOnce) * channels;
  for (size_t start = 0; start < values.size(); start += part_size) {
    const auto part = values.subspan(start, std::min(part_size, values.size() - start));
    size_t first = 0;
    for (; first + 4 <= channels; first += 4) add_lanes<FourFloats>(part, first);
    for (; first < channels; ++first) add_lanes<float>(part, first);
  }
  Range all;
  for (const Channel& channel : channels_) {
    if (!std::isfinite(channel.sum)) return {NAN, NAN};
    all = all.with(channel.range);
  }
  return all;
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
