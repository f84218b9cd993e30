#include "passes/quantizer/four_bits.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <map>

#include "passes/quantizer/error_feedback.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

constexpr int64_t kWeightBlockSize = 32;
/// Time grows with this, and the error hardly falls beyond it.
constexpr int64_t kMostSpanBlocks = 18;
constexpr int64_t kLeastInputChannels = 16;
constexpr int64_t kLeastFourBitWeights = 1024;
/// The smallest layers, up to this share of all weights, are not worth their error.
constexpr double kSparedShare = 0.03;

/// One number for each of the rows that are fitted together, so that the loops become vectors.
constexpr int kRowsAtOnce = 16;
using RowLanes = std::array<float, kRowsAtOnce>;

std::vector<float> factored(BlockSpan& span) {
  std::vector<float> matrix = std::move(span.covariance);
  factor_covariance(matrix, span.size, span.samples);
  return matrix;
}

float nearest_half_precision(float value) {
  const float coarse = std::max((value + 0.5F) - 0.5F, 0x1p-24F);
  return std::bit_cast<float>((std::bit_cast<uint32_t>(coarse) + 0x1000) & ~0x1fffU);
}

/// The sixteen values that a block's weights may take: scale * (0..15 - zero).
struct BlockGrid {
  RowLanes scales;
  RowLanes inverses;
  RowLanes zeros;

  float steps(int row, float value) const {
    return std::min(std::max(nearest_whole(value * inverses[row]), -zeros[row]), 15 - zeros[row]);
  }
};

/// Tries ranges around the middle of the targets' own, from wider to narrower.
BlockGrid best_grid(std::span<const RowLanes> targets, const float* importance,
                    bool has_half_scales) {
  RowLanes low{};
  RowLanes high{};
  for (const RowLanes& target : targets) {
    for (int row = 0; row < kRowsAtOnce; ++row) {
      low[row] = std::min(low[row], target[row]);
      high[row] = std::max(high[row], target[row]);
    }
  }
  BlockGrid best{};
  RowLanes least{};
  constexpr int kTrials = 24;
  for (int trial = 0; trial < kTrials; ++trial) {
    const float share = 1.05F - 0.22F * static_cast<float>(trial) / kTrials;
    const float lean = trial % 2 == 0 ? 7.1F : 7.9F;
    BlockGrid grid;
    for (int row = 0; row < kRowsAtOnce; ++row) {
      const float scale = std::max((high[row] / 15 - low[row] / 15) * share, 0x1p-126F);
      grid.scales[row] = has_half_scales ? nearest_half_precision(scale) : scale;
      grid.inverses[row] = 1 / grid.scales[row];
      const float middle = (high[row] + low[row]) / 2 * grid.inverses[row];
      grid.zeros[row] = std::min(std::max(nearest_whole(lean - middle), 0.0F), 15.0F);
    }
    RowLanes errors{};
    for (size_t k = 0; k < targets.size(); ++k) {
      for (int row = 0; row < kRowsAtOnce; ++row) {
        const float miss = targets[k][row] * grid.inverses[row] - grid.steps(row, targets[k][row]);
        errors[row] += importance[k] * miss * miss;
      }
    }
    for (int row = 0; row < kRowsAtOnce; ++row) {
      const float error = std::sqrt(errors[row]) * grid.scales[row];
      if (trial > 0 && !(error < least[row])) continue;
      least[row] = error;
      best.scales[row] = grid.scales[row];
      best.inverses[row] = grid.inverses[row];
      best.zeros[row] = grid.zeros[row];
    }
  }
  return best;
}

/// Fits one span of all rows.
class SpanFit {
 public:
  SpanFit(const Tensor& weights, BlockSpan span, bool has_half_scales, FourBitWeights& result)
      : weights_(weights.values<float>()),
        rows_(weights.shape()[0]),
        span_(std::move(span)),
        factors_(span_.samples > 0 ? factored(span_) : std::vector<float>()),
        has_half_scales_(has_half_scales),
        result_(result),
        errors_(span_.size) {}

  void run() {
    for (first_row_ = 0; first_row_ < rows_; first_row_ += kRowsAtOnce) {
      int64_t start = 0;
      for (const WeightBlock& block : span_.blocks) {
        fit_block(block, start);
        start += block.size;
      }
    }
  }

 private:
  using BlockLanes = std::array<RowLanes, kWeightBlockSize>;

  int row_count() const {
    return static_cast<int>(std::min<int64_t>(kRowsAtOnce, rows_ - first_row_));
  }
  int64_t element(int row, const WeightBlock& block) const {
    return (first_row_ + row) * (std::ssize(weights_) / rows_) + block.first;
  }

  /// `target`, moved to cancel the errors of the inputs from `first` to `end` at input `k`.
  RowLanes with_feedback(RowLanes target, int64_t k, int64_t first, int64_t end) const {
    if (factors_.empty()) return target;
    const float* factors = &factors_[k * span_.size];
    for (int64_t j = first; j < end; ++j) {
      for (int row = 0; row < kRowsAtOnce; ++row) target[row] += factors[j] * errors_[j][row];
    }
    return target;
  }

  void fit_block(const WeightBlock& block, int64_t start) {
    BlockLanes wanted{};
    for (int row = 0; row < row_count(); ++row) {
      const float* from = &weights_[element(row, block)];
      for (int64_t i = 0; i < block.size; ++i) wanted[i][row] = from[i];
    }
    // The grid is chosen for what the targets would be if this block needed no rounding.
    BlockLanes earlier;
    BlockLanes unrounded;
    std::array<float, kWeightBlockSize> importance;
    for (int64_t i = 0, k = start; i < block.size; ++i, ++k) {
      earlier[i] = with_feedback(wanted[i], k, 0, start);
      unrounded[i] = with_feedback(earlier[i], k, start, k);
      for (int row = 0; row < kRowsAtOnce; ++row)
        errors_[k][row] = wanted[i][row] - unrounded[i][row];
      importance[i] = factors_.empty() ? 1 : factors_[k * (span_.size + 1)];
    }
    const BlockGrid grid =
        best_grid(std::span(unrounded).first(block.size), importance.data(), has_half_scales_);

    BlockLanes steps;
    for (int64_t i = 0, k = start; i < block.size; ++i, ++k) {
      const RowLanes target = with_feedback(earlier[i], k, start, k);
      for (int row = 0; row < kRowsAtOnce; ++row) {
        steps[i][row] = grid.steps(row, target[row]);
        errors_[k][row] = wanted[i][row] - steps[i][row] * grid.scales[row];
      }
    }
    store_block(block, start, grid, steps);
  }

  void store_block(const WeightBlock& block, int64_t start, const BlockGrid& grid,
                   const BlockLanes& steps) {
    Encoding& encoding = result_.encoding;
    for (int row = 0; row < row_count(); ++row) {
      const int64_t index =
          (first_row_ + row) * (std::ssize(encoding.scales) / rows_) + block.index;
      const int32_t zero_point = static_cast<int32_t>(grid.zeros[row]) - 8;
      encoding.scales[index] = grid.scales[row];
      encoding.zero_points[index] = zero_point;
      int8_t* codes = &result_.codes.values<int8_t>()[element(row, block)];
      for (int64_t i = 0; i < block.size; ++i)
        codes[i] = static_cast<int8_t>(static_cast<int32_t>(steps[i][row]) + zero_point);
      for (int64_t k = start; span_.samples > 0 && k < start + block.size; ++k)
        result_.shortfalls[first_row_ + row] += double{errors_[k][row]} * span_.means[k];
    }
  }

  std::span<const float> weights_;
  int64_t rows_;
  BlockSpan span_;
  std::vector<float> factors_;
  bool has_half_scales_;
  FourBitWeights& result_;
  int64_t first_row_ = 0;
  /// By input of the span, each weight less its rounded value.
  std::vector<RowLanes> errors_;
};

}  // namespace

std::vector<BlockSpan> block_spans(const Shape& weights) {
  const int64_t depth = weights.back();
  const int64_t taps = extent(weights, 1, weights.size() - 1);
  const int64_t across = ceil_div(depth, kWeightBlockSize);
  const int64_t count = taps * across;
  std::vector<BlockSpan> spans(ceil_div(count, kMostSpanBlocks));
  for (int64_t i = 0; i < count; ++i) {
    const int64_t tap = i % taps;
    const int64_t channel = i / taps * kWeightBlockSize;
    BlockSpan& span = spans[i * std::ssize(spans) / count];
    span.blocks.push_back({tap * depth + channel, std::min(kWeightBlockSize, depth - channel),
                           tap * across + i / taps});
    span.size += span.blocks.back().size;
  }
  return spans;
}

FourBitWeights fit_four_bits(const Tensor& weights, std::vector<BlockSpan> spans) {
  const Shape& shape = weights.shape();
  const int64_t blocks = weights.size() / shape.back() * ceil_div(shape.back(), kWeightBlockSize);
  FourBitWeights result{{DType::kInt8, shape},
                        {DType::kInt8, std::vector<float>(blocks), std::vector<int32_t>(blocks),
                         static_cast<int>(shape.size()) - 1, kWeightBlockSize, true},
                        std::vector<double>(shape[0])};
  // Scales that float16 holds are saved in half the bytes.
  float largest = 0;
  for (const float weight : weights.values<float>()) largest = std::max(largest, std::abs(weight));
  const bool has_half_scales = largest > 0x1p-10F && largest < 0x1p12F;
  for (BlockSpan& span : spans) SpanFit(weights, std::move(span), has_half_scales, result).run();
  return result;
}

std::vector<int> four_bit_candidates(const Graph& graph) {
  std::map<ValueId, int64_t> sizes;
  for (const Node& node : graph.nodes) {
    if (has_weights(node)) sizes[node.inputs[1]] = graph[node.inputs[1]].size();
  }
  // Layers of one size are spared together or not at all.
  std::map<int64_t, double> weights_by_size;
  double allowance = 0;
  for (const auto& [id, size] : sizes) {
    weights_by_size[size] += static_cast<double>(size);
    allowance += kSparedShare * static_cast<double>(size);
  }
  int64_t least_size = kLeastFourBitWeights;
  for (const auto& [size, weights] : weights_by_size) {
    if ((allowance -= weights) >= 0) least_size = std::max(least_size, size + 1);
  }

  std::vector<int> candidates;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (!has_weights(node) || !is_float32(graph[node.output])) continue;
    const Value& weights = graph[node.inputs[1]];
    if (!weights.encoding.is_four_bit && weights.shape.back() >= kLeastInputChannels &&
        weights.size() >= least_size)
      candidates.push_back(index);
  }
  return candidates;
}

}  // namespace dunnock
