#pragma once

#include <gtest/gtest.h>

#include <span>
#include <string>

#include "passes/pipeline.h"
#include "tests/support/case_builder.h"

namespace dunnock::testing {

/// Runs the passes one by one. Each must leave a valid graph with the same inputs, and with outputs
/// that have the same names and agree with what they were.
Graph walk(std::span<const Pass> passes, Graph graph, const std::vector<Tensor>& inputs);

inline Graph normalized(const Case& test) {
  return walk(normalizing_passes(), test.graph, test.inputs);
}

/// "Quantize Transpose Conv".
std::string operators(const Graph& graph);

inline CaseBuilder float_builder(uint64_t seed = 1) { return {seed, {.quantized = false}}; }

/// 3x3 and padded, so that it keeps an image's size.
inline Window same_3x3(Layout layout = Layout::kChannelsLast) {
  const Slide slide{.size = 3, .pad_before = 1, .pad_after = 1};
  return {slide, slide, layout};
}

/// A float Conv with random weights, in the window's layout.
ValueId add_conv(CaseBuilder& builder, ValueId input, int64_t channels, const Window& window);

}  // namespace dunnock::testing
