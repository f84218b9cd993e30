#include "cpu/plan_cache.h"

#include <algorithm>
#include <thread>

namespace dunnock::cpu {
namespace {

size_t slot_count() {
  static const size_t kCount = std::max(64U, 2 * std::thread::hardware_concurrency());
  return kCount;
}

}  // namespace

Compiled::Compiled(std::shared_ptr<const Graph> source, const EngineOptions& options)
    : graph(std::move(source)), plan(compile(*graph, options)), slots_(slot_count()) {}

Compiled::Slot* Compiled::take_slot() {
  // A thread goes back to the runner that it had, whose memory is still in its core's cache.
  thread_local size_t last = 0;
  const auto take = [&](size_t index) {
    return !slots_[index].is_taken.test_and_set(std::memory_order_acquire);
  };
  if (take(last)) return &slots_[last];
  for (size_t index = 0; index < slots_.size(); ++index) {
    if (take(index)) return &slots_[last = index];
  }
  return nullptr;
}

PlanCache::PlanCache(Graph graph, const EngineOptions& options)
    : graph_(std::make_shared<const Graph>(std::move(graph))),
      options_(options),
      takes_one_sample_(std::ranges::all_of(graph_->inputs, [&](ValueId id) {
        const Shape& shape = (*graph_)[id].shape;
        return !shape.empty() && shape[0] == 1;
      })) {}

Compiled& PlanCache::for_own_shapes() {
  if (has_own_.load(std::memory_order_acquire)) return *own_;
  const std::lock_guard lock(mutex_);
  if (!own_) own_ = std::make_unique<Compiled>(graph_, options_);
  has_own_.store(true, std::memory_order_release);
  return *own_;
}

Compiled& PlanCache::for_batch(int64_t batch) {
  if (batch == 1 && takes_one_sample_) return for_own_shapes();
  const std::lock_guard lock(mutex_);
  if (const auto found = by_batch_.find(batch); found != by_batch_.end()) return found->second;
  const auto graph = std::make_shared<const Graph>(with_batch(*graph_, batch));
  return by_batch_.try_emplace(batch, graph, options_).first->second;
}

}  // namespace dunnock::cpu
