#include "workflows/train/task.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "data/classes.h"
#include "dunnock/evaluate.h"
#include "dunnock/quantize.h"
#include "passes/training/classifier.h"
#include "passes/training/differentiate.h"
#include "workflows/model_state.h"

namespace dunnock {
namespace {

/// The most replayed samples in an epoch, for each new one.
constexpr int64_t kMostReplay = 8;

using Names = std::vector<std::string>;

bool has_outputs_for(const Names& names, const Names& classes) {
  try {
    data::outputs_of_classes(classes, names, std::ssize(names));
    return !names.empty();
  } catch (const Error&) {
    return false;
  }
}

Names missing_from(const Names& names, const Names& classes) {
  if (has_outputs_for(names, classes)) return {};
  Names missing = classes;
  std::erase_if(missing, [&](const std::string& name) { return has_outputs_for(names, {name}); });
  return missing;
}

Model in_int8(const Model& model, const Dataset& data, Preprocessing settings,
              const TrainOptions& options, TrainReport& report) {
  if (std::ranges::none_of(layers_of(model.state().graph()), &LayerInfo::is_float))
    return model.with_preprocessing(settings);
  const Names classes = std::exchange(settings.classes, {});
  const Quantized result = quantize(model, data,
                                    {.preprocessing = settings,
                                     .scored_samples = 0,
                                     .seed = options.seed,
                                     .progress = options.progress});
  report.notes.push_back(fmt::format("The model was quantized first, on {}.",
                                     counted(result.report.calibration_samples, "sample")));
  settings.classes = classes;
  return result.model.with_preprocessing(settings);
}

/// The names for a model that has none, if it already tells the data's classes apart.
Names names_by_trial(const Model& model, const Samples& fit) {
  const Samples samples = fit.choose(200);
  if (!can_evaluate(model, samples)) return {};
  const Evaluation evaluation = evaluate(model, samples);
  std::vector<double> counts(evaluation.classes.size());
  for (const int label : evaluation.labels) ++counts[label];
  const double chance = 100 * std::ranges::max(counts) / static_cast<double>(samples.size());
  const bool is_known =
      evaluation.better_order.empty() && evaluation.accuracy >= chance + (100 - chance) / 3;
  return is_known ? evaluation.classes : Names();
}

/// Gives the model the outputs that the data's classes need.
Job fit_classifier(Model& model, const Samples& fit, const TrainOptions& options,
                   TrainReport& report) {
  if (!fit.has_labels()) {
    refuse(
        "{}: has no labels to learn. Put the samples in a folder for each class, or give --loss "
        "reconstruct for an autoencoder or --loss mse for numeric targets",
        fit.origin());
  }
  Preprocessing settings = model.preprocessing();
  const int64_t outputs = training::class_count(model.state().graph());
  if (settings.classes.empty() && options.job != Job::kNewTask && outputs > 1) {
    settings.classes = names_by_trial(
        model, options.replay ? Samples(*options.replay, model.inputs(), settings) : fit);
    model = model.with_preprocessing(settings);
  }
  const Names& names = settings.classes;
  const Names missing = missing_from(names, fit.classes());
  const bool is_named = std::ssize(names) == outputs;
  const bool are_among = is_named && missing.empty();
  const bool keeps = are_among || options.replay;
  const Job job = options.job.value_or(keeps ? Job::kAdapt : Job::kNewTask);

  if (job == Job::kNewTask) {
    if (options.replay) refuse("--replay keeps old classes, which a new classifier does not have");
    const bool is_ordered = names.size() == fit.classes().size() && missing.empty();
    if (!options.preprocessing.classes.empty() && !is_named && !is_ordered) {
      refuse("--classes names neither the model's {} outputs nor the data's classes ({})", outputs,
             listed(fit.classes()));
    }
    if (is_named && missing.size() < fit.classes().size() && !options.job) {
      report.notes.push_back(fmt::format(
          "The model lacks {}, so it got a new classifier. --add-classes would keep the old one.",
          listed(missing, 3)));
    }
    model = with_new_classes(model, is_ordered ? names : fit.classes());
    return job;
  }
  if (!is_named)
    refuse("to keep the model's classifier, name its {} outputs in order with --classes", outputs);
  if (are_among) return Job::kAdapt;
  if (job == Job::kAdapt)
    refuse("the model lacks the data's {}. Give --add-classes", listed(missing));
  model = with_added_classes(model, missing);
  return job;
}

/// Gives the model as many outputs as there are targets, with codes that span them.
Job fit_regressor(Model& model, const Examples& fit, const Examples& held_out,
                  const TrainOptions& options) {
  const auto count = std::ssize(fit.items[0].targets);
  float min = INFINITY;
  float max = -INFINITY;
  for (const Examples* examples : {&fit, &held_out}) {
    for (const Examples::Example& example : examples->items) {
      if (std::ssize(example.targets) != count)
        refuse("some samples have {} targets, and some {}", count, example.targets.size());
    }
  }
  for (const Examples::Example& example : fit.items) {
    min = std::min(min, std::ranges::min(example.targets));
    max = std::max(max, std::ranges::max(example.targets));
  }
  const float margin = (max - min) / 16;
  const Graph& graph = model.state().graph();
  const bool keeps = options.job != Job::kNewTask && training::class_count(graph) == count;
  Graph fitted = keeps ? training::with_output_range(graph, min - margin, max + margin)
                       : training::with_new_regressor(graph, count, min - margin, max + margin);
  Preprocessing settings = model.preprocessing();
  if (!keeps) settings.classes.clear();
  settings.store_in(fitted.metadata);
  model = model_of(std::move(fitted), model.options());
  return keeps ? Job::kAdapt : Job::kNewTask;
}

void label(const Model& model, const Samples& samples, std::initializer_list<Examples*> sets) {
  const Names names = model.preprocessing().classes;
  const std::vector<int> outputs = within(samples.origin(), [&] {
    if (!samples.has_labels()) refuse("has no labels. Put the samples in a folder for each class");
    return data::outputs_of_classes(samples.classes(), names, std::ssize(names));
  });
  for (Examples* examples : sets) examples->set_labels(outputs);
}

std::set<int> labels_of(const Examples& examples) {
  std::set<int> labels;
  for (const Examples::Example& example : examples.items) labels.insert(example.label);
  return labels;
}

void add_replay(TrainingTask& task, const Model& original, const TrainOptions& options,
                TrainReport& report) {
  const Samples samples(options.replay.value(), task.model.inputs(), task.model.preprocessing());
  const Split split = samples.split(options.seed);
  Examples replay(task.model, split.fit, options.loss, options.progress);
  Examples old(task.model, split.score, options.loss, options.progress);
  if (options.loss == Loss::kCrossEntropy) label(task.model, samples, {&replay, &old});
  // The two sets may overlap, and nothing is scored on what it was fitted to.
  replay.remove_those_in(task.held_out);
  old.remove_those_in(task.fit);
  if (replay.size() == 0)
    refuse("{}: has only samples that are held out of the data", samples.origin());

  // Each old class gets about as many samples as each of the data's.
  const std::set<int> taught = labels_of(task.fit);
  const auto is_taught = [&](int label) { return taught.contains(label); };
  const std::set<int> replayed = labels_of(replay);
  task.replay_count =
      task.fit.size() *
      std::clamp<int64_t>(std::ssize(replayed) / std::ssize(taught), 1, kMostReplay);
  if (!std::ranges::all_of(old.items, is_taught, &Examples::Example::label))
    std::erase_if(old.items,
                  [&](const Examples::Example& example) { return is_taught(example.label); });

  if (old.size() > 0) report.old_before = score(original, old, options.loss);
  report.notes.insert(report.notes.end(), samples.notes().begin(), samples.notes().end());
  task.replay = std::move(replay);
  task.old_held_out = std::move(old);
}

}  // namespace

TrainingTask prepare_task(const Model& model, const Dataset& data, const TrainOptions& options,
                          TrainReport& report) {
  expect_no_state_to_train(model);
  training::expect_one_output(model.state().graph());
  const Samples samples(data, model.inputs(), options.preprocessing.over(model.preprocessing()));
  const Split split = samples.split(options.seed);
  report.notes = samples.notes();
  report.samples = split.fit.size();
  report.is_held_out = split.is_held_out;

  const Model original = in_int8(model, data, samples.preprocessing(), options, report);
  Model fitted = original;
  Job job = Job::kAdapt;
  if (options.loss == Loss::kCrossEntropy) job = fit_classifier(fitted, split.fit, options, report);
  if (options.loss == Loss::kReconstruct)
    training::objective_of(fitted.state().graph(), options.loss);
  Examples fit(original, split.fit, options.loss, options.progress);
  Examples held_out(original, split.score, options.loss, options.progress);
  if (options.loss == Loss::kCrossEntropy) label(fitted, samples, {&fit, &held_out});
  if (options.loss == Loss::kMeanSquaredError) job = fit_regressor(fitted, fit, held_out, options);

  TrainingTask task{fitted, job, std::move(fit), std::move(held_out)};
  report.job = job;
  if (job != Job::kNewTask) report.before = score(original, task.held_out, options.loss);
  if (options.replay) {
    add_replay(task, original, options, report);
  } else if (job != Job::kNewTask && options.loss == Loss::kCrossEntropy &&
             std::ssize(labels_of(task.fit)) < training::class_count(fitted.state().graph())) {
    report.notes.emplace_back(
        "The model may forget the classes that the data lacks. --replay with samples of them "
        "prevents that, and measures it.");
  }
  return task;
}

}  // namespace dunnock
