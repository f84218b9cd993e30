// Quantized nodes restated in integers, for back ends to fit their formulas to.
#pragma once

#include <array>
#include <vector>

#include "core/requantization.h"
#include "graph/graph.h"

namespace dunnock {

/// For a quantized Conv or Dense, one for each output channel. The sum is that of
/// (input - its zero point) * (weight - its zero point), without the bias.
std::vector<Requantization> channel_requantizations(const Graph& graph, const Node& node);

/// For a quantized mean or sum of `count` values. The sum is that of (input - its zero point).
Requantization pooling_requantization(const Graph& graph, const Node& node, int64_t count);

/// For a quantized Mul. The "sum" is (a - its zero point) * (b - its zero point).
Requantization product_requantization(const Graph& graph, const Node& node);

/// An 8-bit function of one input. Entry i is the result for the input's lowest code plus i.
using CodeTable = std::array<int16_t, 256>;

/// For a Unary or an Identity between 8-bit codes. For any other node, the requantization of its
/// input number `input`, which is all that max pools and data movement compute.
CodeTable code_table(const Graph& graph, const Node& node, size_t input = 0);

/// For a Binary whose inputs and output are int8 with one scale each. The result for the codes a
/// and b is at (a + 128) * 256 + b + 128.
std::vector<int8_t> pair_table(const Graph& graph, const Node& node);

}  // namespace dunnock
