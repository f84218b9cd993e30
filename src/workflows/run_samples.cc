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
  std::atomic<int64_t> next = 0;
  std::atomic<int64_t> done = 0;
  std::mutex failure_mutex;
  std::exception_ptr failure;
  int64_t failed_sample = total;

  const auto work = [&](const Progress& progress) {
    for (int64_t sample = next++; sample < total; sample = next++) {
      try {
        visit(sample);
        const int64_t finished = ++done;
        if (progress && finished < total) progress(stage, finished, total);
      } catch (...) {
        next = total;
        const std::lock_guard lock(failure_mutex);
        if (sample < failed_sample) failure = std::current_exception();
        failed_sample = std::min(failed_sample, sample);
      }
    }
  };
  {
    const int64_t threads =
        options.threads > 0 ? options.threads : std::thread::hardware_concurrency();
    std::vector<std::jthread> helpers;
    for (int64_t i = 1; i < std::min(threads, total); ++i) helpers.emplace_back(work, Progress());
    work(options.progress);
  }
  if (failure) std::rethrow_exception(failure);
  if (options.progress) options.progress(stage, total, total);
}

void run_samples(const Model& model, const Samples& samples, const EvaluateOptions& options,
                 std::string_view stage,
                 const std::function<void(int64_t, const std::vector<Tensor>&)>& take) {
  for_each_sample(samples.size(), options, stage,
                  [&](int64_t sample) { take(sample, model.run(samples.read(sample))); });
}

}  // namespace dunnock
