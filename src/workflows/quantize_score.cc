#include "workflows/quantize_score.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "dunnock/evaluate.h"

namespace dunnock {
namespace {

/// Noise is a mean over many values, and settles long before an accuracy does.
constexpr int64_t kSamplesForNoise = 100;

class Noise {
 public:
  void add(const std::vector<double>& before, const std::vector<double>& after) {
    for (size_t i = 0; i < before.size(); ++i) {
      if (!std::isfinite(before[i])) continue;
      signal_ += before[i] * before[i];
      noise_ += (after[i] - before[i]) * (after[i] - before[i]);
    }
  }

  double signal_to_noise_db() const {
    return noise_ == 0 ? INFINITY : 10 * std::log10(signal_ / noise_);
  }

 private:
  double signal_ = 0;
  double noise_ = 0;
};

double percentage(int64_t part, int64_t whole) {
  return 100 * static_cast<double>(part) / static_cast<double>(whole);
}

/// What needs no labels: noise, and the agreement of a row of scores.
QuantizeScore compare_outputs(const Model& before, const Model& after, const Samples& samples,
                              const Progress& progress) {
  const std::vector<TensorInfo>& outputs = before.outputs();
  const bool has_top_class =
      outputs.size() == 1 && is_row_of_scores(outputs[0]) && element_count(outputs[0].shape) > 1;
  std::vector<Noise> noises(outputs.size());
  int64_t agreements = 0;
  for (int64_t sample = 0; sample < samples.size(); ++sample) {
    const std::vector<Tensor> inputs = samples.read(sample);
    const std::vector<Tensor> expected = before.run(inputs);
    const std::vector<Tensor> actual = after.run(inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::vector<double> was = values_of(expected[i], outputs[i], 0);
      const std::vector<double> now = values_of(actual[i], outputs[i], 0);
      noises[i].add(was, now);
      agreements += has_top_class && top_classes(was, 1) == top_classes(now, 1) ? 1 : 0;
    }
    if (progress) progress("comparing", sample + 1, samples.size());
  }

  QuantizeScore score{.samples = samples.size(), .signal_to_noise_db = INFINITY};
  for (const Noise& noise : noises)
    score.signal_to_noise_db = std::min(score.signal_to_noise_db, noise.signal_to_noise_db());
  if (has_top_class) score.agreement = percentage(agreements, samples.size());
  return score;
}

}  // namespace

QuantizeScore quantize_score(const Model& before, const Model& after, const Samples& samples,
                             const Progress& progress) {
  if (!can_evaluate(before, samples)) return compare_outputs(before, after, samples, progress);

  QuantizeScore score = compare_outputs(before, after, samples.choose(kSamplesForNoise), progress);
  const Evaluation was = evaluate(before, samples, {.progress = progress});
  const Evaluation now = evaluate(after, samples, {.progress = progress});
  const int64_t agreements =
      std::inner_product(was.predictions.begin(), was.predictions.end(), now.predictions.begin(),
                         int64_t{0}, std::plus(), std::equal_to());
  score.samples = samples.size();
  score.agreement = percentage(agreements, samples.size());
  // Accuracy in the wrong order of classes says nothing about either model.
  if (was.better_order.empty()) {
    score.accuracy_before = was.accuracy;
    score.accuracy_after = now.accuracy;
  }
  return score;
}

}  // namespace dunnock
