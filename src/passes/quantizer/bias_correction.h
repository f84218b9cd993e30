#pragma once

#include <vector>

#include "graph/graph.h"

namespace dunnock {

/// The mean of each index on the last axis, over float tensors of one shape.
class ChannelMeans {
 public:
  void add(const Tensor& tensor);
  /// 0 if nothing was added.
  double operator[](size_t channel) const { return rows_ > 0 ? sums_[channel] / rows_ : 0; }

 private:
  std::vector<double> sums_;
  double rows_ = 0;
};

/// The rounding errors of weights do not cancel, because inputs do not average zero. This takes out
/// of a float bias what the node's symmetric int8 weights add to each output on average, beside the
/// `original` ones.
void correct_bias(const Graph& graph, const Node& node, const Tensor& original,
                  const ChannelMeans& input_means, Tensor& bias);

}  // namespace dunnock
