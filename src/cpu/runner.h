#pragma once

#include <memory>
#include <span>
#include <vector>

#include "cpu/plan.h"
#include "cpu/thread_pool.h"

namespace dunnock::cpu {

/// The memory in which one thread at a time runs a plan.
class Runner {
 public:
  explicit Runner(const Plan& plan);

  /// Points the plan at the samples from `first` on, of tensors that hold `samples`.
  void bind(std::span<const Tensor> inputs, std::span<Tensor> outputs, int64_t first = 0,
            int64_t samples = 1);
  void bind(std::span<const TensorView> inputs, std::span<Tensor> outputs, int64_t first = 0,
            int64_t samples = 1);

  /// With threads = 1, the pool is not touched.
  void run(ThreadPool& pool, int threads) const {
    for (const Step& step : plan_.steps) run_step(step, pool, threads);
  }
  void run_step(const Step& step, ThreadPool& pool, int threads) const;

  const std::byte* address(BufferId buffer) const { return addresses_[buffer]; }

 private:
  struct AlignedDelete {
    void operator()(std::byte* memory) const {
      operator delete (memory, std::align_val_t{kVectorAlignment});
    }
  };

  std::byte* allocate(int64_t bytes);
  template <typename Input>
  void bind_edges(std::span<const Input> inputs, std::span<Tensor> outputs, int64_t first,
                  int64_t samples);

  const Plan& plan_;
  std::vector<std::unique_ptr<std::byte, AlignedDelete>> memory_;
  std::vector<std::byte*> addresses_;
  /// The buffers that are inputs and outputs.
  std::vector<BufferId> edges_;
};

}  // namespace dunnock::cpu
