#include "workflows/train/task.h"

#include <algorithm>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "data/classes.h"
#include "dunnock/quantize.h"
#include "passes/training/classifier.h"
#include "passes/training/differentiate.h"
#include "workflows/model_state.h"
#include "workflows/train/last_layer.h"

namespace dunnock {
namespace {

/// The most replayed samples in an epoch, for each new one.
constexpr int64_t kMostReplay = 8;

Model in_int8(const Model& model, const Dataset& data, Preprocessing settings,
              const TrainOptions& options, TrainReport& report) {
  if (std::ranges::none_of(layers_of(model.state().graph()), &LayerInfo::is_float))
    return model.with_preprocessing(settings);
  const std::vector<std::string> classes = std::exchange(settings.classes, {});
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

void label(const Model& model, const Samples& samples, std::initializer_list<Examples*> sets) {
  const std::vector<std::string> names = model.preprocessing().classes;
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
  // Refuses a model that is no autoencoder, before the samples are read.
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
