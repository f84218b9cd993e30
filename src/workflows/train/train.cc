#include "dunnock/train.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/text.h"
#include "dunnock/evaluate.h"
#include "mcu/training/plan.h"
#include "passes/training/selection.h"
#include "workflows/model_state.h"
#include "workflows/train/epochs.h"
#include "workflows/train/results.h"
#include "workflows/train/tuning.h"

namespace dunnock {
namespace {

using training::TrainingGraph;

constexpr int64_t kMostSteps = INT32_MAX;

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
  if (const Model single = for_one_sample(model); &single.state() != &model.state()) {
    Trained result = train(single, data, options);
    result.model = with_batch_of(model, result.model);
    return result;
  }
  check_options(options);
  // Refuses a name that is no layer's, before the samples are read.
  if (options.plan) training::selection_of(model.state().graph(), *options.plan);
  TrainReport report;
  const TrainingTask task = prepare_task(model, data, options, report);
  const Graph& forward = task.model.state().graph();
  const training::Recipe recipe{options.loss, options.accumulation, options.uses_qas};
  CourseOptions course{count_steps(task, options), 0, options.seed, options.flips};

  const training::Selection selection =
      options.target.ram_bytes && !options.plan
          ? find_selection(task, options, course)
          : training::planned_or_full(forward, options.plan, options.loss);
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
