// Finds, and proves, the cheapest arithmetic with which the kernels give the reference's bytes.
#pragma once

#include <optional>
#include <span>

#include "core/requantization.h"
#include "cpu/plan.h"

namespace dunnock::cpu {

/// A channel whose kernel computes its sum plus `excess`, in wrapping arithmetic.
struct ByteChannel {
  Requantization requantization;
  int64_t excess = 0;
};

/// Whether the channel's sums can be told apart in 32 bits.
bool fits_int32(const Requantization& channel);

/// The epilogue of one block of int8 channels. They repeat to fill the lanes.
Epilogue byte_epilogue(const Kernels& kernels, std::span<const ByteChannel> channels,
                       ConstantPool& pool);

/// The epilogue of one block of float channels. They repeat to fill the lanes.
Epilogue float_epilogue(const Kernels& kernels, std::span<const float> biases, Clamp clamp,
                        ConstantPool& pool);

/// For 8-bit codes: two multiplications if they are right at every boundary, and else a division.
Quantizing fit_quantizing(const Kernels& kernels, const Encoding& encoding);

/// For a quantized Add or Sub: factors that are right for all 65,536 pairs, if there are any.
std::optional<WeightedSum> fit_weighted_sum(const Graph& graph, const Node& node,
                                            std::span<const int8_t> results);

}  // namespace dunnock::cpu
