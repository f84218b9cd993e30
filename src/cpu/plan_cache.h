// A graph's plans, one for each batch size that has run, and the memory in which threads run them.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "cpu/runner.h"

namespace dunnock::cpu {

/// A plan for one batch size, with a runner for each thread that has used it at once.
class Compiled {
 public:
  Compiled(std::shared_ptr<const Graph> source, const EngineOptions& options);

  template <typename Use>
  void with_runner(Use&& use) {
    const std::unique_ptr<Slot, Vacate> slot(take_slot());
    std::unique_ptr<Runner> spare;
    std::unique_ptr<Runner>& runner = slot ? slot->runner : spare;
    if (!runner) runner = std::make_unique<Runner>(plan);
    use(*runner);
  }

  const std::shared_ptr<const Graph> graph;
  const Plan plan;

 private:
  /// Each has a line of the cache to itself, so that threads do not slow each other.
  struct alignas(64) Slot {
    std::atomic_flag is_taken;
    std::unique_ptr<Runner> runner;
  };
  struct Vacate {
    void operator()(Slot* slot) const { slot->is_taken.clear(std::memory_order_release); }
  };

  /// Null if there are far more threads than cores.
  Slot* take_slot();

  std::vector<Slot> slots_;
};

/// Several threads may use it at once.
class PlanCache {
 public:
  PlanCache(Graph graph, const EngineOptions& options);

  const Graph& graph() const { return *graph_; }
  /// Whether axis 0 of every input is 1.
  bool takes_one_sample() const { return takes_one_sample_; }

  /// These compile the plan on its first use.
  Compiled& for_own_shapes();
  Compiled& for_batch(int64_t batch);

 private:
  std::shared_ptr<const Graph> graph_;
  EngineOptions options_;
  bool takes_one_sample_;

  std::mutex mutex_;
  std::map<int64_t, Compiled> by_batch_;
  std::unique_ptr<Compiled> own_;
  /// Set after `own_`, and read without the lock.
  std::atomic<bool> has_own_ = false;
};

}  // namespace dunnock::cpu
