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
  while (std::ssize(helpers_) < threads_ - 1) helpers_.emplace_back([this] { help(); });
  task_ = task;
  call_ = call;
  count_ = count;
  unfinished_ = count;
  untaken_ = count;
  ++round_;
  round_.notify_all();
  take_tasks();
  for (int spins = 0; unfinished_ > 0; ++spins) {
    if (spins > 1 << 14) std::this_thread::yield();
  }
  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  is_in_use_.clear(std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::take_tasks() {
  for (int left = untaken_--; left > 0; left = untaken_--) {
    try {
      call_(task_, count_ - left);
    } catch (...) {
      const std::lock_guard lock(failure_mutex_);
      failure_ = std::current_exception();
    }
    --unfinished_;
  }
}

void ThreadPool::help() {
  for (uint32_t seen = round_; !is_closing_; seen = round_) {
    take_tasks();
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (round_ == seen && std::chrono::steady_clock::now() < deadline) {
    }
    round_.wait(seen);
  }
}

}  // namespace dunnock::cpu
