#include "dunnock/train.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.h"
#include "core/text.h"
#include "cpu/training/host_learner.h"
#include "passes/training/selection.h"
#include "workflows/model_state.h"
#include "workflows/train/course.h"
#include "workflows/train/results.h"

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

/// Integers never overflow to infinity, so divergence shows only as a loss far above the first.
class DivergenceWatch {
 public:
  DivergenceWatch(const TrainingTask& task, const TrainingGraph& graph, const CourseOptions& course)
      : rate_(course.peak_rate),
        first_loss_(
            run_trial(task, graph, {std::min(course.steps, kWindow), 0, course.seed, false}).loss) {
    const Value& output = graph.forward[graph.objective.output];
    const double step = output.encoding.scale();
    ceiling_ = graph.objective.loss == Loss::kCrossEntropy
                   ? 2 * std::max(first_loss_, std::log(static_cast<double>(output.size())))
                   : 4 * std::max(first_loss_, 16 * step * step);
  }

  void add(double loss, int64_t step) {
    window_.add(loss);
    if (window_.count() < kWindow) return;
    if (const double mean = window_.take(); mean > ceiling_) {
      throw DivergenceError(fmt::format(
          "training diverged: by step {} the loss had grown from {:.3g} to {:.3g}. Try a --rate "
          "below {:.2g}",
          with_commas(step), first_loss_, mean, rate_));
    }
  }

 private:
  static constexpr int64_t kWindow = 200;

  double rate_;
  double first_loss_;
  double ceiling_;
  MeanLoss window_;
};

/// Runs the epochs, and returns the state after the last that finished.
training::State run_epochs(const TrainingTask& task, const TrainingGraph& graph,
                           const CourseOptions& course_options, const TrainOptions& options,
                           TrainReport& report) {
  const int64_t steps = course_options.steps;
  const auto learner = cpu::host_learner(graph, task.model.state().engine_options());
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
  std::erase_if(report.curve, [&](const CurvePoint& point) { return point.step > report.steps; });
  report.samples_per_second = static_cast<double>(course.steps_done()) / course.seconds();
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
  check_options(options);
  if (options.plan) training::selection_of(model.state().graph(), *options.plan);
  TrainReport report;
  const TrainingTask task = prepare_task(model, data, options, report);
  const Graph& forward = task.model.state().graph();
  const training::Recipe recipe{options.loss, options.accumulation, options.uses_qas};
  CourseOptions course{count_steps(task, options), options.rate.value_or(1e-3), options.seed,
                       options.flips};

  const training::Selection selection = options.plan
                                            ? training::selection_of(forward, *options.plan)
                                            : training::full_selection(forward, options.loss);
  const TrainingGraph graph = training::differentiate(forward, selection, recipe);
  report.plan = training::plan_of(forward, selection);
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
