#include "workflows/train/last_layer.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "data/classes.h"
#include "data/unicode.h"
#include "dunnock/evaluate.h"
#include "passes/training/classifier.h"
#include "workflows/model_state.h"

namespace dunnock {
namespace {

Model with_classifier(const Model& model, Graph graph, std::vector<std::string> classes) {
  if (classes.size() < 2) refuse("a classifier needs at least 2 classes, not {}", classes.size());
  std::set<std::string> seen;
  for (const std::string& name : classes) {
    if (!seen.insert(data::caseless(name)).second) refuse("the class '{}' is named twice", name);
  }
  Preprocessing preprocessing = model.preprocessing();
  preprocessing.classes = std::move(classes);
  preprocessing.store_in(graph.metadata);
  return model_of(std::move(graph), model.options());
}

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

/// How a model's class names meet the data's.
struct ClassMatch {
  ClassMatch(const Model& model, const Samples& fit)
      : outputs(training::class_count(model.state().graph())),
        names(model.preprocessing().classes),
        missing(missing_from(names, fit.classes())) {}

  bool names_outputs() const { return std::ssize(names) == outputs; }
  bool knows_all() const { return names_outputs() && missing.empty(); }

  int64_t outputs;
  Names names;
  /// The data's classes that are not among the names.
  Names missing;
};

Model replace_classifier(const Model& model, const ClassMatch& match, const Names& classes,
                         const TrainOptions& options, TrainReport& report) {
  if (options.replay) refuse("--replay keeps old classes, which a new classifier does not have");
  const bool gives_order = match.names.size() == classes.size() && match.missing.empty();
  if (!options.preprocessing.classes.empty() && !match.names_outputs() && !gives_order) {
    refuse("--classes names neither the model's {} outputs nor the data's classes ({})",
           match.outputs, listed(classes));
  }
  if (match.names_outputs() && match.missing.size() < classes.size() && !options.job) {
    report.notes.push_back(fmt::format(
        "The model lacks {}, so it got a new classifier. --add-classes would keep the old one.",
        listed(match.missing, 3)));
  }
  return with_new_classes(model, gives_order ? match.names : classes);
}

}  // namespace

Model with_new_classes(const Model& model, const std::vector<std::string>& classes) {
  const int64_t count = std::max<int64_t>(std::ssize(classes), 1);
  return with_classifier(model, training::with_new_classifier(model.state().graph(), count),
                         classes);
}

Model with_added_classes(const Model& model, const std::vector<std::string>& classes) {
  const Graph& graph = model.state().graph();
  std::vector<std::string> all = model.preprocessing().classes;
  if (std::ssize(all) != training::class_count(graph)) {
    refuse("to add classes, the model's own {} need names. Give them in order with --classes",
           training::class_count(graph));
  }
  all.insert(all.end(), classes.begin(), classes.end());
  return with_classifier(model, training::with_class_count(graph, std::ssize(all)), all);
}

Job fit_classifier(Model& model, const Samples& fit, const TrainOptions& options,
                   TrainReport& report) {
  if (!fit.has_labels()) {
    refuse(
        "{}: has no labels to learn. Put the samples in a folder for each class, or give --loss "
        "reconstruct for an autoencoder or --loss mse for numeric targets",
        fit.origin());
  }
  Preprocessing settings = model.preprocessing();
  if (settings.classes.empty() && options.job != Job::kNewTask &&
      training::class_count(model.state().graph()) > 1) {
    settings.classes = names_by_trial(
        model, options.replay ? Samples(*options.replay, model.inputs(), settings) : fit);
    model = model.with_preprocessing(settings);
  }

  const ClassMatch match(model, fit);
  const Job job =
      options.job.value_or(match.knows_all() || options.replay ? Job::kAdapt : Job::kNewTask);
  if (job == Job::kNewTask) {
    model = replace_classifier(model, match, fit.classes(), options, report);
    return job;
  }
  if (match.knows_all()) return Job::kAdapt;
  if (!match.names_outputs()) {
    refuse("to keep the model's classifier, name its {} outputs in order with --classes",
           match.outputs);
  }
  if (job == Job::kAdapt)
    refuse("the model lacks the data's {}. Give --add-classes", listed(match.missing));
  model = with_added_classes(model, match.missing);
  return job;
}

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

}  // namespace dunnock
