// Runs a batch as pieces of a few fixed sizes, which threads share.
#pragma once

#include <mutex>
#include <span>

#include "cpu/plan_cache.h"

namespace dunnock::cpu {

class BatchSplitter {
 public:
  BatchSplitter(PlanCache& plans, ThreadPool& pool, int threads);

  /// False where the batch is free and its samples act on each other.
  bool can_split() { return !plans_.graph().has_free_batch || are_samples_independent(); }

  /// `Input` is Tensor or TensorView. The outputs have room for the whole batch.
  template <typename Input>
  void run(std::span<const Input> inputs, std::span<Tensor> outputs, int64_t batch,
           const Progress& progress);

 private:
  bool are_samples_independent();
  int64_t piece_size(int64_t samples_left);
  /// Runs `count` samples of the batch, from `start` on.
  template <typename Input>
  void run_round(std::span<const Input> inputs, std::span<Tensor> outputs, int64_t batch,
                 int64_t start, int64_t count);

  PlanCache& plans_;
  ThreadPool& pool_;
  int threads_;
  bool has_windows_ = false;
  int64_t macs_ = 0;
  std::once_flag independence_found_;
  bool are_independent_ = false;
};

}  // namespace dunnock::cpu
