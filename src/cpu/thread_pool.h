#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace dunnock::cpu {

/// Helps the calling thread. The caller takes tasks too, and never waits for a helper to wake, so a
/// busy machine costs it nothing. Helpers start on first use.
class ThreadPool {
 public:
  /// `threads` counts the caller.
  explicit ThreadPool(int threads) : slots_(threads - 1) {}
  ~ThreadPool();

  /// Calls task(0) to task(count - 1), at most one for each thread, and rethrows what one throws. A
  /// task goes to the thread of its number, whose cache has its data, unless that is late. If the
  /// pool is in use, the caller does them all.
  template <typename Task>
  void for_each(int count, const Task& task) {
    run(count, &task,
        [](const void* erased, int index) { (*static_cast<const Task*>(erased))(index); });
  }

 private:
  using Call = void (*)(const void*, int);

  void run(int count, const void* task, Call call);
  void do_task(int index);
  void take_tasks(size_t first_slot);
  void help(size_t slot);

  /// Slot i is for helper i, and task i + 1.
  struct alignas(64) Slot {
    std::atomic<bool> is_waiting = false;
  };

  std::vector<Slot> slots_;
  std::vector<std::thread> helpers_;
  std::atomic_flag is_in_use_;

  // Written by the caller before it fills the slots.
  const void* task_ = nullptr;
  Call call_ = nullptr;

  alignas(64) std::atomic<uint32_t> round_ = 0;
  std::atomic<bool> is_closing_ = false;
  alignas(64) std::atomic<int> unfinished_ = 0;

  std::mutex failure_mutex_;
  std::exception_ptr failure_;
};

}  // namespace dunnock::cpu
