// Seeded graphs with inputs, for comparing anything that runs or rewrites a graph with the
// reference. A seed gives the same case under every compiler.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace dunnock::testing {

/// A checked, channels-last graph, and inputs for which its outputs use their range.
struct Case {
  Graph graph;
  std::vector<Tensor> inputs;
};

struct CaseOptions {
  bool quantized = true;
  /// Lets a quantized graph take or give float32 and uint8, and a network take channels first.
  bool foreign_edges = true;
  int64_t max_batch = 3;
  /// Of an image's side.
  int64_t max_size = 50;
  /// Roughly the most elements in an activation. It bounds the time that the reference takes.
  int64_t max_elements = 12'000;
  /// Lets some channels have biases at the ends of int32, or scales far from the others'.
  bool extreme_channels = true;
  /// Gives a network one output, of class scores, as training needs.
  bool only_classifies = false;
};

/// Every operator by the name of its struct, and the two forms of Conv that have kernels of their
/// own.
constexpr std::array<std::string_view, 18> kOperatorFamilies = {
    "Identity",  "Unary",  "Binary", "Conv",   "Pointwise", "Depthwise",
    "Dense",     "MatMul", "Pool",   "Reduce", "Softmax",   "Reshape",
    "Transpose", "Slice",  "Gather", "Concat", "Pad",       "Recurrent"};

/// One node of a family in kOperatorFamilies.
Case random_operator(std::string_view family, uint64_t seed, const CaseOptions& options = {});

/// The operators that choose by values at run time, and arithmetic on plain integers. They have no
/// quantized form.
constexpr std::array<std::string_view, 5> kSelectionFamilies = {"Select", "Lookup", "Scatter",
                                                                "TopIndices", "Integers"};

Case random_selection(std::string_view family, uint64_t seed);

/// A stem, a few blocks and one or more heads. No node mixes the samples of a batch.
Case random_network(uint64_t seed, const CaseOptions& options = {});

/// `usual` times the environment's DUNNOCK_TEST_EFFORT, which asks for a longer search.
uint64_t seed_count(uint64_t usual);

/// Equal integers, and floats within the tolerance of graph/compare.h.
::testing::AssertionResult agree(const Tensor& expected, const Tensor& actual);
::testing::AssertionResult agree(const std::vector<Tensor>& expected,
                                 const std::vector<Tensor>& actual);

}  // namespace dunnock::testing
