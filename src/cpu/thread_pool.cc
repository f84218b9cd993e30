#include "cpu/thread_pool.h"

#include <chrono>
#include <utility>

namespace dunnock::cpu {
namespace {

/// Long enough to bridge the small steps between two large ones.
constexpr std::chrono::microseconds kSpinTime{300};

}  // namespace

ThreadPool::~ThreadPool() {
  is_closing_ = true;
  ++round_;
  round_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::run(int count, const void* task, Call call) {
  if (is_in_use_.test_and_set(std::memory_order_acquire)) {
    for (int index = 0; index < count; ++index) call(task, index);
    return;
  }
  while (helpers_.size() < slots_.size())
    helpers_.emplace_back([this, slot = helpers_.size()] { help(slot); });
  task_ = task;
  call_ = call;

  unfinished_ = count;
  for (int index = 1; index < count; ++index) slots_.at(index - 1).is_waiting = true;
  ++round_;
  round_.notify_all();
  do_task(0);
  take_tasks(0);
  for (int spins = 0; unfinished_ > 0; ++spins) {
    if (spins > 1 << 14) std::this_thread::yield();
  }
  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  is_in_use_.clear(std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::do_task(int index) {
  try {
    call_(task_, index);
  } catch (...) {
    const std::lock_guard lock(failure_mutex_);
    failure_ = std::current_exception();
  }
  --unfinished_;
}

void ThreadPool::take_tasks(size_t first_slot) {
  for (size_t i = 0; i < slots_.size(); ++i) {
    const size_t slot = (first_slot + i) % slots_.size();
    std::atomic<bool>& is_waiting = slots_[slot].is_waiting;
    if (is_waiting && is_waiting.exchange(false)) do_task(static_cast<int>(slot) + 1);
  }
}

void ThreadPool::help(size_t slot) {
  for (uint32_t seen = round_; !is_closing_; seen = round_) {
    take_tasks(slot);
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (round_ == seen && std::chrono::steady_clock::now() < deadline) {
    }
    round_.wait(seen);
  }
}

}  // namespace dunnock::cpu
