#include "workflows/train/course.h"

#include <algorithm>
#include <numeric>

#include "cpu/training/host_learner.h"
#include "workflows/model_state.h"

namespace dunnock {

Course::Course(const TrainingTask& task, const training::TrainingGraph& graph,
               const CourseOptions& options)
    : task_(task), graph_(graph), options_(options), random_(options.seed) {}

double Course::rate() const {
  const double done =
      (static_cast<double>(steps_done_) + 0.5) / static_cast<double>(options_.steps);
  constexpr double kWarmUp = 0.05;
  // A straight line, as a cosine would depend on the C library.
  return options_.peak_rate * std::min(done / kWarmUp, (1 - done) / (1 - kWarmUp));
}

void Course::start_epoch() {
  for (int64_t index = 0; index < task_.fit.size(); ++index) turns_.push_back({&task_.fit, index});
  for (int64_t count = 0; task_.replay && count < task_.replay_count; ++count) {
    if (replay_order_.empty()) {
      replay_order_.resize(task_.replay->size());
      std::iota(replay_order_.begin(), replay_order_.end(), 0);
      random_.shuffle(replay_order_);
    }
    turns_.push_back({&*task_.replay, replay_order_.back()});
    replay_order_.pop_back();
  }
  random_.shuffle(turns_);
}

double Course::step(training::Learner& learner) {
  if (turns_.empty()) start_epoch();
  const auto [examples, index] = turns_.back();
  turns_.pop_back();
  examples->read(index, random_.chance(0.5) && options_.flips, inputs_);
  const Examples::Example& example = examples->items[index];
  const std::vector<int32_t> targets = graph_.objective.loss == Loss::kMeanSquaredError
                                           ? training::target_codes(graph_, example.targets)
                                           : std::vector<int32_t>();
  const training::Lesson lesson{example.label, targets, static_cast<float>(rate()),
                                static_cast<uint32_t>(options_.seed)};

  const auto start = std::chrono::steady_clock::now();
  const firmware::LossResult loss = learner.step(inputs_, lesson);
  busy_ += std::chrono::steady_clock::now() - start;
  ++steps_done_;
  return static_cast<double>(loss.total) * graph_.objective.unit;
}

Trial run_trial(const TrainingTask& task, const training::TrainingGraph& graph,
                const CourseOptions& options) {
  const auto learner = cpu::host_learner(graph, task.model.state().engine_options());
  Course course(task, graph, options);
  const int64_t half = options.steps / 2;
  double total = 0;
  while (course.steps_done() < half) course.step(*learner);
  while (course.steps_done() < options.steps) total += course.step(*learner);
  return {total / static_cast<double>(options.steps - half), learner->state()};
}

int64_t trial_steps(const training::TrainingGraph& graph, int64_t most) {
  constexpr int64_t kUsualMacs = 30'000'000;
  int64_t macs = 0;
  for (const Node& node : graph.forward.nodes) macs += mac_count(graph.forward, node);
  return std::max(most * kUsualMacs / std::max(macs, kUsualMacs), std::min<int64_t>(most, 100));
}

}  // namespace dunnock
