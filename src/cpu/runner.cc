#include "cpu/runner.h"

#include <cstring>

#include "core/pages.h"

namespace dunnock::cpu {
namespace {

// AddressSanitizer guards allocations, so under it each buffer gets one of its own.
#ifdef DUNNOCK_GUARD_BUFFERS
constexpr bool kGuardsBuffers = true;
#else
constexpr bool kGuardsBuffers = false;
#endif

}  // namespace

Runner::Runner(const Plan& plan) : plan_(plan) {
  std::byte* arena = allocate(plan.arena_bytes);
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.home == Buffer::kInput || buffer.home == Buffer::kOutput)
      edges_.push_back(static_cast<BufferId>(addresses_.size()));
    if (buffer.home == Buffer::kArena) {
      addresses_.push_back((kGuardsBuffers ? allocate(buffer.bytes) : arena + buffer.place) +
                           kFrontMargin);
    } else {
      addresses_.push_back(buffer.constant);
    }
  }
}

std::byte* Runner::allocate(int64_t bytes) {
  void* memory = operator new (bytes, std::align_val_t{kVectorAlignment});
  prefault(memory, bytes);
  return memory_.emplace_back(static_cast<std::byte*>(std::memset(memory, 0, bytes))).get();
}

template <typename Input>
void Runner::bind_edges(std::span<const Input> inputs, std::span<Tensor> outputs, int64_t first,
                        int64_t samples) {
  for (const BufferId id : edges_) {
    const Buffer& buffer = plan_.buffers[id];
    const std::span<const std::byte> bytes = buffer.home == Buffer::kInput
                                                 ? inputs[buffer.place].bytes()
                                                 : std::as_const(outputs[buffer.place]).bytes();
    // No step writes to an input.
    addresses_[id] =
        const_cast<std::byte*>(bytes.data()) + (first == 0 ? 0 : bytes.size() / samples * first);
  }
}

void Runner::bind(std::span<const Tensor> inputs, std::span<Tensor> outputs, int64_t first,
                  int64_t samples) {
  bind_edges(inputs, outputs, first, samples);
}

void Runner::bind(std::span<const TensorView> inputs, std::span<Tensor> outputs, int64_t first,
                  int64_t samples) {
  bind_edges(inputs, outputs, first, samples);
}

void Runner::run_step(const Step& step, ThreadPool& pool, int threads) const {
  if (!step.run) return;
  if (!step.is_shared || threads == 1) return step.run({addresses_.data()});
  pool.for_each(threads, [&](int thread) { step.run({addresses_.data(), thread, threads}); });
}

}  // namespace dunnock::cpu
