#include "dunnock/evaluate.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "data/classes.h"
#include "data/feeder.h"
#include "graph/batch.h"
#include "workflows/class_order.h"
#include "workflows/model_state.h"
#include "workflows/run_samples.h"

namespace dunnock {
namespace {

/// A single score chooses between two classes.
int64_t class_count(const TensorInfo& output) {
  return std::max<int64_t>(element_count(output.shape), 2);
}

/// The model's output that classifies the samples, and the place of each of their classes in it.
struct Scoring {
  size_t output;
  std::vector<int> index_of_class;
};

Scoring find_scoring(const Model& model, const Samples& samples) {
  if (!samples.has_labels()) {
    refuse(
        "has no labels to score by. Put the samples in a folder for each class, add an array y "
        "of class indices to an .npz, or name a CSV's --label-column");
  }
  std::string first_refusal;
  for (size_t i = 0; i < model.outputs().size(); ++i) {
    if (!is_row_of_scores(model.outputs()[i])) continue;
    try {
      return {i, data::outputs_of_classes(samples.classes(), samples.preprocessing().classes,
                                          class_count(model.outputs()[i]))};
    } catch (const Error& error) {
      if (first_refusal.empty()) first_refusal = error.what();
    }
  }
  if (!first_refusal.empty()) throw Error(first_refusal);
  refuse("only a classifier can be scored, but the model's output {} is not one row of scores",
         to_string(model.outputs().front().shape));
}

/// Where a single score turns from the first class to the second: it is a probability or a logit.
double threshold_of(const Graph& graph, ValueId output) {
  const Uses uses(graph);
  while (uses.writer[output] != Uses::kNone) {
    const Node& node = graph.nodes[uses.writer[output]];
    if (const auto* unary = node.as<Unary>()) return unary->function == Unary::kSigmoid ? 0.5 : 0;
    if (!node.is<Identity>() && !node.is<Reshape>()) break;
    output = node.inputs[0];
  }
  return 0;
}

std::vector<std::string> output_names(const Samples& samples, const Scoring& scoring,
                                      int64_t count) {
  std::vector<std::string> names = samples.preprocessing().classes;
  if (!names.empty()) return names;
  for (int64_t i = 0; i < count; ++i) names.push_back(std::to_string(i));
  for (size_t i = 0; i < samples.classes().size(); ++i) {
    names[scoring.index_of_class[i]] = samples.classes()[i];
  }
  return names;
}

void check_classes(const Model& model, const std::vector<std::string>& classes) {
  const auto has_them = [&](const TensorInfo& output) {
    const auto may_be_theirs = [&](int64_t size) {
      return size < 0 || size == std::ssize(classes);
    };
    return std::ranges::any_of(output.shape, may_be_theirs) ||
           class_count(output) == std::ssize(classes);
  };
  if (classes.empty() || std::ranges::any_of(model.outputs(), has_them)) return;
  refuse("--classes names {} ({}), but the model's output is {}",
         counted(std::ssize(classes), "class", "classes"), listed(classes, 3),
         to_string(model.outputs().front().shape));
}

}  // namespace

Model for_one_sample(const Model& model) {
  std::optional<Graph> single = for_one_sample(model.state().graph());
  if (!single) return model;
  return Model(std::make_shared<ModelState>(std::move(*single), model.options(),
                                            model.state().file_bytes()));
}

Samples samples_for(const Model& model, const Dataset& data, const Preprocessing& overrides) {
  // This refuses a model with free sizes.
  model.state().graph();
  check_classes(model, overrides.classes);
  return {data, model.inputs(), overrides.over(model.preprocessing())};
}

Samples split_named(const Samples& all, std::string_view name, uint64_t seed) {
  if (name == "test") return all.test();
  if (name == "all") return all;
  if (name == "train") return all.split(seed).fit;
  if (name == "held-out") return all.split(seed).score;
  refuse("'{}' is not one of test, all, train, held-out", name);
}

Model with_overrides(const Model& model, const Preprocessing& overrides) {
  if (overrides == Preprocessing()) return model;
  if (model.inputs().empty()) refuse("the model has no input to preprocess");
  check_classes(model, overrides.classes);
  Preprocessing merged = overrides.over(model.preprocessing());
  TensorInfo input = model.inputs()[0];
  // Any size will do for a free one, if it is not taken for a number of channels.
  std::ranges::replace(input.shape, -1, 8);
  data::Feeder feeder(input, merged);
  // One channel may as well be a spectrogram or a recording.
  if (feeder.is_set_for_images() && (feeder.takes_colour() || merged.resize || merged.resize_to)) {
    feeder.prepare_for_images();
    merged.only_for_pixels = true;
  }
  return model.with_preprocessing(merged);
}

bool can_evaluate(const Model& model, const Samples& samples) {
  try {
    find_scoring(model, samples);
    return samples.size() > 0;
  } catch (const Error&) {
    return false;
  }
}

Evaluation evaluate(const Model& model, const Samples& samples, const EvaluateOptions& options) {
  return evaluate(model, samples, options, [](auto&&...) {});
}

Evaluation evaluate(const Model& model, const Samples& samples, const EvaluateOptions& options,
                    const TakeOutputs& take) {
  if (samples.size() == 0) refuse("{}: there are no samples to score", samples.origin());
  const Scoring scoring = within(samples.origin(), [&] { return find_scoring(model, samples); });
  const TensorInfo& output = model.outputs()[scoring.output];
  const Graph& graph = model.state().graph();
  const double threshold = threshold_of(graph, graph.outputs[scoring.output]);

  Evaluation evaluation{.classes = output_names(samples, scoring, class_count(output))};
  evaluation.labels.resize(samples.size());
  evaluation.predictions.resize(samples.size());
  // From 0, and 5 for a label that is not among the best five.
  std::vector<uint8_t> ranks(samples.size());
  const auto score = [&](int64_t sample, const std::vector<Tensor>& outputs) {
    std::vector<double> scores = values_of(outputs[scoring.output], output, 0);
    if (std::ranges::any_of(scores, [](double value) { return std::isnan(value); })) {
      refuse("{}: the model's scores for it are not numbers", samples.name(sample));
    }
    if (scores.size() == 1) scores.insert(scores.begin(), threshold);
    const std::vector<int> best = top_classes(scores, 5);
    const int label = scoring.index_of_class[samples.label(sample)];
    evaluation.labels[sample] = label;
    evaluation.predictions[sample] = best[0];
    ranks[sample] = static_cast<uint8_t>(std::ranges::find(best, label) - best.begin());
    take(sample, outputs);
  };
  run_samples(model, samples, options, "scoring", score);

  const auto total = static_cast<double>(samples.size());
  const int64_t right = std::ranges::count(ranks, 0);
  const int64_t in_top_five = samples.size() - std::ranges::count(ranks, 5);
  evaluation.accuracy = 100 * static_cast<double>(right) / total;
  evaluation.top5_accuracy = 100 * static_cast<double>(in_top_five) / total;
  look_for_better_order(evaluation);
  return evaluation;
}

}  // namespace dunnock
