// Weights as four-bit codes, with a scale and a zero point for each block of input channels.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace dunnock {

/// A block in a row of weights.
struct WeightBlock {
  int64_t first;
  int64_t size;
  /// Its place among the row's scales.
  int64_t index;
};

/// Blocks whose rounding errors can make up for each other, and what is known of the inputs that
/// they multiply, in the order of the blocks.
struct BlockSpan {
  std::vector<WeightBlock> blocks;
  int64_t size = 0;
  /// How many rows of input were seen. With none, the two vectors are empty.
  int64_t samples = 0;
  std::vector<float> means;
  std::vector<float> covariance;
};

/// Divides a row of a Conv's or a Dense's weights. The taps of a channel share a span, since
/// neighbouring pixels are alike.
std::vector<BlockSpan> block_spans(const Shape& weights);

struct FourBitWeights {
  Tensor codes;
  Encoding encoding;
  /// For each row, what rounding takes from its result on average.
  std::vector<double> shortfalls;
};

/// Minimizes the squared error of the layer's results or, where a span has no samples, that of the
/// weights, which must be finite.
FourBitWeights fit_four_bits(const Tensor& weights, std::vector<BlockSpan> spans);

/// The float Conv and Dense nodes whose weights are worth four bits. Others need more: those with
/// few input channels, which depthwise and first layers are, and the smallest, which save little.
std::vector<int> four_bit_candidates(const Graph& graph);

}  // namespace dunnock
