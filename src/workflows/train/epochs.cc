#include "workflows/train/epochs.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "core/text.h"
#include "cpu/training/host_learner.h"
#include "mcu/training/device_learner.h"
#include "workflows/model_state.h"
#include "workflows/train/results.h"

namespace dunnock {
namespace {

using training::TrainingGraph;

constexpr int64_t kCurvePoints = 200;

/// The mean of the losses since it was last taken.
class MeanLoss {
 public:
  void add(double loss) {
    total_ += loss;
    ++count_;
  }
  int64_t count() const { return count_; }
  double take() { return std::exchange(total_, 0) / static_cast<double>(std::exchange(count_, 0)); }

 private:
  double total_ = 0;
  int64_t count_ = 0;
};

/// Integers never overflow to infinity, so divergence shows only in the loss.
class DivergenceWatch {
 public:
  DivergenceWatch(const TrainingTask& task, const TrainingGraph& graph, const CourseOptions& course)
      : task_(task), graph_(graph), course_(course) {
    const Value& output = graph.forward[graph.objective.output];
    const double step = output.encoding.scale();
    // For a classifier, the loss of guessing.
    slack_ = graph.objective.loss == Loss::kCrossEntropy
                 ? std::log(static_cast<double>(output.size()))
                 : 16 * step * step;
    first_loss_ = trial_loss(kWindow, 0);
  }

  void add(double loss, int64_t step) {
    window_.add(loss);
    if (window_.count() < kWindow) return;
    last_loss_ = window_.take();
    if (last_loss_ > 2 * first_loss_ + slack_)
      stop(fmt::format("by step {} the loss had grown from {:.3g} to {:.3g}", with_commas(step),
                       first_loss_, last_loss_));
  }

  /// A network whose channels have all died has a steady loss. A gentle run shows that it is high.
  void finish() const {
    if (last_loss_ <= slack_ / 2) return;
    const double gentle = trial_loss(5 * kWindow, course_.peak_rate / 32);
    if (last_loss_ > 1.5 * gentle)
      stop(fmt::format("it ended with a loss of {:.3g}, where a lower rate reaches {:.3g}",
                       last_loss_, gentle));
  }

 private:
  static constexpr int64_t kWindow = 200;

  double trial_loss(int64_t steps, double rate) const {
    return run_trial(task_, graph_,
                     {std::min(course_.steps, steps), rate, course_.seed, course_.flips})
        .loss;
  }

  [[noreturn]] void stop(const std::string& how) const {
    throw DivergenceError(
        fmt::format("training diverged: {}. Try a --rate below {:.2g}", how, course_.peak_rate));
  }

  const TrainingTask& task_;
  const TrainingGraph& graph_;
  CourseOptions course_;
  double slack_;
  double first_loss_;
  double last_loss_ = 0;
  MeanLoss window_;
};

training::State teach(training::Learner& learner, const TrainingTask& task,
                      const TrainingGraph& graph, const CourseOptions& course_options,
                      const TrainOptions& options, TrainReport& report) {
  const int64_t steps = course_options.steps;
  Course course(task, graph, course_options);
  DivergenceWatch watch(task, graph, course_options);
  training::State finished(graph.layout);
  MeanLoss of_epoch;
  MeanLoss of_point;
  for (int64_t step = 1; step <= steps; ++step) {
    report.was_stopped = !report.epochs.empty() && options.should_stop && options.should_stop();
    if (report.was_stopped) break;
    const double rate = course.rate();
    const double loss = course.step(learner);
    watch.add(loss, step);
    of_epoch.add(loss);
    of_point.add(loss);
    if (step % ceil_div(steps, kCurvePoints) == 0 || step == steps)
      report.curve.push_back({step, rate, of_point.take()});
    if (options.progress) options.progress("training", step, steps);
    if (step % task.epoch_steps() != 0 && step != steps) continue;

    finished = learner.state();
    report.steps = step;
    report.after =
        score(trained_model(graph, finished, task.model.options()), task.held_out, options.loss);
    report.epochs.push_back({std::ssize(report.epochs) + 1, ceil_div(steps, task.epoch_steps()),
                             of_epoch.take(), report.after});
    if (options.on_epoch) options.on_epoch(report.epochs.back());
  }
  if (!report.was_stopped) watch.finish();
  std::erase_if(report.curve, [&](const CurvePoint& point) { return point.step > report.steps; });
  report.samples_per_second = static_cast<double>(course.steps_done()) / course.seconds();
  return finished;
}

}  // namespace

training::State run_epochs(const TrainingTask& task, const TrainingGraph& graph,
                           const CourseOptions& course, const TrainOptions& options,
                           TrainReport& report) {
  if (!options.emulates) {
    const auto host = cpu::host_learner(graph, task.model.state().engine_options());
    return teach(*host, task, graph, course, options, report);
  }
  mcu::DeviceLearner device(graph, options.target);
  training::State state = teach(device, task, graph, course, options, report);
  const mcu::DeviceRun& run = device.measured();
  report.emulated = {run.instructions, run.ram_bytes(), run.flash_bytes};
  return state;
}

}  // namespace dunnock
