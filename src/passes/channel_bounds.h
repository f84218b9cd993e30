// What can be proved about each channel of a tensor, whatever the inputs. Channels are the last
// axis.
#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace dunnock {

/// In steps from the zero point if the tensor is quantized, and else in real numbers.
struct Bounds {
  double low;
  double high;

  bool is_constant() const { return low == high && std::isfinite(low); }
};

/// How the channels of a node's output depend on those of its inputs.
enum class ChannelRole : uint8_t {
  /// Each comes from the same channel of each input, as in a depthwise Conv or an Add.
  kKeeps,
  /// Each is a weighted sum of all of them.
  kMixes,
  kOther,
};

ChannelRole channel_role(const Graph& graph, const Node& node);

/// By ValueId and channel. It is empty for constants, and for what has no channels to speak of.
std::vector<std::vector<Bounds>> channel_bounds(const Graph& graph);

/// The weights of a Conv or Dense, a row for each output channel.
class WeightRows {
 public:
  WeightRows(const Graph& graph, const Node& node);

  /// The input channels that a row reads. A row repeats them for each tap.
  int64_t depth() const { return weights_.shape.back(); }
  int64_t size() const { return std::ssize(row_); }
  /// In steps if the node is quantized, and else real. The next call overwrites them.
  std::span<const double> row(int64_t channel) { return part(channel, 0, size()); }
  std::span<const double> part(int64_t channel, int64_t first, int64_t count);

 private:
  const Value& weights_;
  bool is_quantized_;
  std::vector<double> row_;
};

}  // namespace dunnock
