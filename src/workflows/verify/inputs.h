// What verification feeds to a graph.
#pragma once

#include <string>
#include <vector>

#include "core/random.h"
#include "dunnock/verify.h"
#include "graph/graph.h"

namespace dunnock {

enum class Pattern : uint8_t {
  /// A random walk, whose neighbours are alike as in an image or a recording.
  kSmooth,
  kNoise,
  /// Stretches of the least and greatest values, which drive sums towards overflow.
  kEnds
};

/// A tensor for each input. It spans the codes that the input has or is quantized to, or else 0
/// to 1.
std::vector<Tensor> generate_inputs(const Graph& graph, Pattern pattern, Random& random);

/// The inputs of extract(graph, {node}), out of the tensors of a whole run.
std::vector<Tensor> inputs_of(const Graph& graph, int node, const std::vector<Tensor>& values);

/// The samples that the options ask for.
class VerifySamples {
 public:
  /// Refuses a count below 1, and data without samples.
  VerifySamples(const Graph& graph, const VerifyOptions& options);

  int64_t size() const { return size_; }
  std::vector<Tensor> read(int64_t index) const;
  std::string name(int64_t index) const;

 private:
  const Graph& graph_;
  uint64_t seed_;
  std::optional<Samples> chosen_;
  int64_t size_;
};

}  // namespace dunnock
