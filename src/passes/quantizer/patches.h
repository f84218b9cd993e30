#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/random.h"
#include "graph/graph.h"

namespace dunnock {

/// A sample of the patches that a layer's rows of weights multiply, to learn how alike their inputs
/// are. Only short rows are worth that.
class Patches {
 public:
  /// Of a float Conv or Dense, which will see this many inputs.
  Patches(const Graph& graph, const Node& node, int64_t inputs);

  static bool are_worth_it(const Graph& graph, const Node& node);

  /// Copies out `count` pixels of an input, from `first` on.
  using ReadPixels = std::function<void(int64_t first, int64_t count, float* to)>;

  void add(const ReadPixels& read);
  /// Replaces the patches by the factors of their covariances.
  void finish();

  /// As factor_covariance() gives them. Empty if the inputs overflowed.
  std::span<const float> factors_for_row(int64_t row) const;

 private:
  void take(const ReadPixels& read, int64_t pixel);

  Window window_;
  ImageShape input_;
  ImageShape output_;
  int64_t depth_;
  int64_t row_size_;
  int64_t groups_;
  int64_t taken_from_each_;
  Random random_{0};
  /// [patch][tap][channel].
  std::vector<float> patches_;
  /// [group][row_size_][row_size_].
  std::vector<float> factors_;
};

}  // namespace dunnock
