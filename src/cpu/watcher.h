#pragma once

#include <functional>
#include <span>
#include <vector>

#include "cpu/runner.h"

namespace dunnock::cpu {

/// Runs a graph on its own shapes with nothing fused, and shows each float32 input and activation
/// where it lies, while it is still in the cache.
class Watcher {
 public:
  /// Copies out `count` rows of a value from `first` on. A row is the last axis.
  using ReadRows = std::function<void(int64_t first, int64_t count, float* to)>;
  using Visit = std::function<void(ValueId, const ReadRows&)>;

  Watcher(Graph graph, const EngineOptions& options);

  /// The inputs have the graph's types and shapes. Returns its outputs.
  std::span<const Tensor> run(std::span<const Tensor> inputs, const Visit& visit);

 private:
  Plan compile_unfused(const EngineOptions& options);

  Graph graph_;
  const Visit* visit_ = nullptr;
  Plan plan_;
  Runner runner_;
  int threads_;
  ThreadPool pool_;
  std::vector<Tensor> outputs_;
};

}  // namespace dunnock::cpu
