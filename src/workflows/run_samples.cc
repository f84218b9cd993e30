#include "workflows/run_samples.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>

#include "dunnock/model.h"

namespace dunnock {

void for_each_sample(int64_t total, const EvaluateOptions& options, std::string_view stage,
                     const std::function<void(int64_t)>& visit) {
  const int64_t threads = std::max<int64_t>(
      options.threads > 0 ? options.threads : std::thread::hardware_concurrency(), 1);
  // Threads take several at a time, since a small sample costs less than agreeing who takes it.
  const int64_t run = std::clamp<int64_t>(total / (256 * threads), 1, 64);
  std::atomic<int64_t> next = 0;
  std::mutex failure_mutex;
  std::exception_ptr failure;
  int64_t failed_sample = total;

  const auto work = [&](const Progress& progress) {
    int64_t sample = 0;
    try {
      while ((sample = next.fetch_add(run)) < total) {
        for (const int64_t end = std::min(sample + run, total); sample < end; ++sample) {
          visit(sample);
          if (progress && sample + 1 < total) progress(stage, sample + 1, total);
        }
      }
    } catch (...) {
      next = total;
      const std::lock_guard lock(failure_mutex);
      if (sample < failed_sample) failure = std::current_exception();
      failed_sample = std::min(failed_sample, sample);
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (int64_t i = 1; i < std::min(threads, total); ++i) helpers.emplace_back(work, Progress());
    work(options.progress);
  }
  if (failure) std::rethrow_exception(failure);
  if (options.progress) options.progress(stage, total, total);
}

void run_samples(const Model& model, const Samples& samples, const EvaluateOptions& options,
                 std::string_view stage, const TakeOutputs& take) {
  for_each_sample(samples.size(), options, stage,
                  [&](int64_t sample) { take(sample, model.run(samples.read(sample))); });
}

}  // namespace dunnock
