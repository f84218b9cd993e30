#pragma once

#include <chrono>
#include <vector>

#include "core/random.h"
#include "graph/training/learner.h"
#include "workflows/train/task.h"

namespace dunnock {

struct CourseOptions {
  int64_t steps;
  double peak_rate;
  uint64_t seed;
  bool flips;
};

/// One run of SGD: which sample comes when, mirrored or not, and at what rate. It depends on
/// nothing but its arguments.
class Course {
 public:
  Course(const TrainingTask& task, const training::TrainingGraph& graph,
         const CourseOptions& options);

  /// Teaches the next sample, and returns its loss.
  double step(training::Learner& learner);

  int64_t steps_done() const { return steps_done_; }
  /// Of the next step. It rises for a twentieth of the steps, and then falls to 0.
  double rate() const;
  /// Spent in the learner.
  double seconds() const { return std::chrono::duration<double>(busy_).count(); }

 private:
  struct Turn {
    const Examples* examples;
    int64_t index;
  };

  void start_epoch();

  const TrainingTask& task_;
  const training::TrainingGraph& graph_;
  CourseOptions options_;
  Random random_;
  /// What is left of this epoch, and of this pass over the replay set.
  std::vector<Turn> turns_;
  std::vector<int64_t> replay_order_;
  int64_t steps_done_ = 0;
  std::vector<Tensor> inputs_;
  std::chrono::steady_clock::duration busy_{};
};

/// A short run on the host, for comparing rates or plans.
struct Trial {
  /// The mean over its second half.
  double loss;
  training::State state;
};

Trial run_trial(const TrainingTask& task, const training::TrainingGraph& graph,
                const CourseOptions& options);

/// `most` steps, or fewer for a model so large that they would take more than a few seconds.
int64_t trial_steps(const training::TrainingGraph& graph, int64_t most);

}  // namespace dunnock
