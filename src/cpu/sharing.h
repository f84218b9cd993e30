// How threads divide a model's work. Moving data between cores is slow, so all steps divide a
// tensor alike, and each thread goes on with what it has just written.
#pragma once

#include <set>

#include "graph/graph.h"

namespace dunnock::cpu {

class Sharing {
 public:
  Sharing(const Graph& graph, int threads, int lanes);

  /// Whether the model has so much work that its data is spread over the cores throughout.
  bool is_spread() const { return is_spread_; }
  /// How many threads should share a step of this many vector operations: all of them, or one.
  int threads_for(int64_t operations) const;
  /// If not, they divide the blocks, and so a layer's weights.
  bool divides_by_pixels(int64_t pixels, int64_t blocks) const;

 private:
  int threads_;
  bool is_spread_ = false;
  /// The pixel counts at which layers have far more weights than activations.
  std::set<int64_t> weighty_sizes_;
};

}  // namespace dunnock::cpu
