#include "workflows/quantize/score.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/shape.h"
#include "dunnock/evaluate.h"
#include "workflows/run_samples.h"

namespace dunnock {
namespace {

/// Noise is a mean over many values, and is settled long before this many.
constexpr int64_t kMostValuesKept = 1 << 24;

int64_t stride_for(const Model& model, const Samples& samples) {
  int64_t values = 1;
  for (const TensorInfo& output : model.outputs()) values += element_count(output.shape);
  return ceil_div(samples.size(), std::max<int64_t>(1, kMostValuesKept / values));
}

}  // namespace

double points_lost(const QuantizeScore& score) {
  if (score.accuracy_before && score.accuracy_after)
    return *score.accuracy_before - *score.accuracy_after;
  return score.agreement ? 100 - *score.agreement
                         : 100 * std::pow(10, -score.signal_to_noise_db / 20);
}

Baseline::Baseline(const Model& model, Samples samples, const Progress& progress)
    : samples_(std::move(samples)),
      outputs_(model.outputs()),
      stride_(stride_for(model, samples_)),
      answers_(answers_of(model, progress)) {}

Drop Baseline::drop_of(const Model& other, const Progress& progress) const {
  const Answers answers = answers_of(other, progress);
  Drop drop{{.samples = samples_.size(), .signal_to_noise_db = INFINITY}};
  compare_values(answers, drop);
  if (!answers.top_classes.empty()) compare_classes(answers, drop);
  return drop;
}

Baseline::Answers Baseline::answers_of(const Model& model, const Progress& progress) const {
  Answers answers;
  answers.outputs.resize(ceil_div(samples_.size(), stride_));
  if (outputs_.size() == 1 && is_row_of_scores(outputs_[0]) && element_count(outputs_[0].shape) > 1)
    answers.top_classes.resize(samples_.size());
  const auto take = [&](int64_t sample, const std::vector<Tensor>& outputs) {
    if (sample % stride_ == 0) answers.outputs[sample / stride_] = outputs;
    if (!answers.top_classes.empty())
      answers.top_classes[sample] = top_classes(values_of(outputs[0], outputs_[0], 0), 1)[0];
  };
  if (!can_evaluate(model, samples_)) {
    run_samples(model, samples_, {.progress = progress}, "comparing", take);
    return answers;
  }
  Evaluation evaluation = evaluate(model, samples_, {.progress = progress}, take);
  answers.top_classes = std::move(evaluation.predictions);
  // Accuracy in the wrong order of classes says nothing about either model.
  if (evaluation.better_order.empty()) answers.labels = std::move(evaluation.labels);
  return answers;
}

void Baseline::compare_values(const Answers& other, Drop& drop) const {
  for (size_t output = 0; output < outputs_.size(); ++output) {
    double signal = 0;
    double noise = 0;
    for (size_t sample = 0; sample < other.outputs.size(); ++sample) {
      const auto was = values_of(answers_.outputs[sample][output], outputs_[output], 0);
      const auto now = values_of(other.outputs[sample][output], outputs_[output], 0);
      for (size_t i = 0; i < was.size(); ++i) {
        if (!std::isfinite(was[i])) continue;
        signal += was[i] * was[i];
        noise += std::isnan(now[i]) ? INFINITY : (now[i] - was[i]) * (now[i] - was[i]);
      }
    }
    if (noise == 0) continue;
    drop.noise += noise / signal;
    drop.score.signal_to_noise_db =
        std::min(drop.score.signal_to_noise_db, 10 * std::log10(signal / noise));
  }
}

void Baseline::compare_classes(const Answers& other, Drop& drop) const {
  const std::vector<int>& labels = answers_.labels;
  const auto percentage = [&](auto&& is_so) {
    int64_t count = 0;
    for (int64_t i = 0; i < samples_.size(); ++i) count += is_so(i) ? 1 : 0;
    return 100 * static_cast<double>(count) / static_cast<double>(samples_.size());
  };
  const auto was_right = [&](int64_t i) { return answers_.top_classes[i] == labels[i]; };
  const auto is_right = [&](int64_t i) { return other.top_classes[i] == labels[i]; };
  const double agreement =
      percentage([&](int64_t i) { return answers_.top_classes[i] == other.top_classes[i]; });
  drop.score.agreement = agreement;
  double changed = 100 - agreement;
  if (!labels.empty()) {
    drop.score.accuracy_before = percentage(was_right);
    drop.score.accuracy_after = percentage(is_right);
    changed = percentage([&](int64_t i) { return was_right(i) != is_right(i); });
  }
  const double variance = 100 * changed - std::pow(points_lost(drop.score), 2);
  drop.standard_error = std::sqrt(std::max(0.0, variance) / static_cast<double>(samples_.size()));
}

}  // namespace dunnock
