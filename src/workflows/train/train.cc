#include "dunnock/train.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.h"
#include "core/text.h"
#include "cpu/training/host_learner.h"
#include "dunnock/evaluate.h"
#include "mcu/training/device_learner.h"
#include "mcu/training/plan.h"
#include "passes/training/selection.h"
#include "workflows/model_state.h"
#include "workflows/train/results.h"
#include "workflows/train/tuning.h"

namespace dunnock {
namespace {

using training::TrainingGraph;

constexpr int64_t kMostSteps = INT32_MAX;
constexpr int64_t kCurvePoints = 200;

void check_options(const TrainOptions& options) {
  if (options.epochs && options.steps) refuse("give --epochs or --steps, not both");
  if (options.epochs.value_or(1) < 1 || options.steps.value_or(1) < 1)
    refuse("training needs at least 1 step");
  if (options.rate && !(*options.rate > 0 && *options.rate <= 1e6))
    refuse("the rate is {}, but must be above 0 and at most 1e6", *options.rate);
  if (options.job == Job::kAddClasses && options.loss != Loss::kCrossEntropy)
    refuse("--add-classes is for a classifier, and does not go with this --loss");
}

int64_t count_steps(const TrainingTask& task, const TrainOptions& options) {
  constexpr int64_t kEnoughSteps = 10'000;
  const int64_t usual = std::clamp<int64_t>(ceil_div(kEnoughSteps, task.epoch_steps()), 5, 50);
  const int64_t epochs = std::min(options.epochs.value_or(usual), kMostSteps);
  const int64_t steps = options.steps.value_or(epochs * task.epoch_steps());
  if (steps > kMostSteps)
    refuse("training would take {} steps, and the limit is {}", with_commas(steps),
           with_commas(kMostSteps));
  return steps;
}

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

/// Runs the epochs, and returns the state after the last that finished.
training::State run_epochs(const TrainingTask& task, const TrainingGraph& graph,
                           const CourseOptions& course_options, const TrainOptions& options,
                           TrainReport& report) {
  const int64_t steps = course_options.steps;
  const auto host = cpu::host_learner(graph, task.model.state().engine_options());
  std::optional<mcu::DeviceLearner> device;
  training::Learner* learner =
      options.emulates ? &device.emplace(graph, options.target) : host.get();
  Course course(task, graph, course_options);
  DivergenceWatch watch(task, graph, course_options);
  training::State finished(graph.layout);
  MeanLoss of_epoch;
  MeanLoss of_point;
  for (int64_t step = 1; step <= steps; ++step) {
    report.was_stopped = !report.epochs.empty() && options.should_stop && options.should_stop();
    if (report.was_stopped) break;
    const double rate = course.rate();
    const double loss = course.step(*learner);
    watch.add(loss, step);
    of_epoch.add(loss);
    of_point.add(loss);
    if (step % ceil_div(steps, kCurvePoints) == 0 || step == steps)
      report.curve.push_back({step, rate, of_point.take()});
    if (options.progress) options.progress("training", step, steps);
    if (step % task.epoch_steps() != 0 && step != steps) continue;

    finished = learner->state();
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
  if (device) {
    const mcu::DeviceRun& run = device->measured();
    report.emulated = {run.instructions, run.ram_bytes(), run.flash_bytes};
  }
  return finished;
}

}  // namespace

std::string_view name_of(Job job) {
  constexpr std::array kJobs = {"new task", "adapt", "add classes"};
  return kJobs[static_cast<size_t>(job)];
}

Loss loss_named(std::string_view name) {
  const std::vector<std::string> names = {"cross-entropy", "mse", "reconstruct"};
  const auto found = std::ranges::find(names, lower_case(name));
  if (found == names.end()) refuse("there is no loss '{}'; there are {}", name, listed(names));
  return static_cast<Loss>(found - names.begin());
}

Trained train(const Model& model, const Dataset& data, const TrainOptions& options) {
  if (model.has_free_sizes()) return train(with_sizes_of(model, data), data, options);
  check_options(options);
  if (options.plan) training::selection_of(model.state().graph(), *options.plan);
  TrainReport report;
  const TrainingTask task = prepare_task(model, data, options, report);
  const Graph& forward = task.model.state().graph();
  const training::Recipe recipe{options.loss, options.accumulation, options.uses_qas};
  CourseOptions course{count_steps(task, options), 0, options.seed, options.flips};

  const training::Selection selection =
      options.plan               ? training::selection_of(forward, *options.plan)
      : options.target.ram_bytes ? find_selection(task, options, course)
                                 : training::full_selection(forward, options.loss);
  const TrainingGraph graph = training::differentiate(forward, selection, recipe);
  report.plan = training::plan_of(forward, selection);
  report.ram_bytes = mcu::training_ram_bytes(graph, options.target);
  if (options.progress) options.progress("trying rates", 0, 1);
  course.peak_rate = options.rate ? *options.rate : find_rate(task, graph, course);
  report.rate = course.peak_rate;
  for (const training::TrainedLayer& layer : graph.layers) {
    report.trained_weights += layer.weights.count;
    report.trained_biases += layer.biases.count;
  }

  const training::State state = run_epochs(task, graph, course, options, report);
  report.weights_sha256 = weights_sha256(state);
  Model trained = trained_model(graph, state, model.options());
  if (report.old_before) report.old_after = score(trained, task.old_held_out.value(), options.loss);
  if (task.held_out.size() == 0)
    report.notes.emplace_back("Nothing was scored: the data is too small to hold any of it out.");
  return {std::move(trained), std::move(report)};
}

}  // namespace dunnock
