#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/data.h"

namespace dunnock {

class Model;

struct EvaluateOptions {
  /// Samples are shared among this many threads; 0 takes one for each core.
  int threads = 0;
  Progress progress;
};

/// How a classifier did. Classes are numbered by the model's outputs.
struct Evaluation {
  /// An output that neither the model nor the data names goes by its number.
  std::vector<std::string> classes;
  /// For each sample.
  std::vector<int> labels;
  std::vector<int> predictions;

  /// In percent.
  double accuracy = 0;
  double top5_accuracy = 0;

  /// Empty unless another order of `classes` would score far better, in which case `accuracy` says
  /// nothing about the model.
  std::vector<std::string> better_order;
  double better_accuracy = 0;

  int64_t samples() const { return std::ssize(labels); }
};

/// A model that was exported for a fixed batch of several independent samples, made to take one.
/// Any other model is returned as it is.
Model for_one_sample(const Model& model);

/// The model with its free sizes fixed to those of the arrays, images or sounds in `data`. Refuses
/// data whose samples differ in size. A model without free sizes is returned as it is.
Model with_sizes_of(const Model& model, const Dataset& data);
/// The same, but where axis 0 may be time, an array stays whole and is not cut into samples.
Model with_sizes_to_run(const Model& model, const Dataset& data);

/// The samples of `data` for `model`, prepared by `overrides` and else as the model says.
Samples samples_for(const Model& model, const Dataset& data, const Preprocessing& overrides = {});

/// "test" or "all"; or "train" or "held-out", which are what quantizing and training with that seed
/// fit to and score on.
Samples split_named(const Samples& all, std::string_view name, uint64_t seed = 0);

/// The model with `overrides` stored in it, when there are no samples to try them on. A mean and
/// std are taken to be for pixels if the input is a colour image or a resize is said.
Model with_overrides(const Model& model, const Preprocessing& overrides);

/// Whether evaluate() would take them: the model is a classifier, and the samples have labels that
/// match its outputs.
bool can_evaluate(const Model& model, const Samples& samples);

/// Scores the model on all of `samples`; pass `samples.test()` for the test split.
Evaluation evaluate(const Model& model, const Samples& samples,
                    const EvaluateOptions& options = {});

/// Each output of the model for all the samples: joined along axis 0 if that has size 1, and else
/// along a new first axis.
std::vector<Tensor> predict(const Model& model, const Samples& samples,
                            const EvaluateOptions& options = {});

/// The real values of one sample's output, out of what predict() returns for it.
std::vector<double> values_of(const Tensor& joined, const TensorInfo& output, int64_t sample);

/// The indices of the `count` highest scores, best first. Ties go to the lower index.
std::vector<int> top_classes(const std::vector<double>& scores, int64_t count);

/// Whether an output has at most one axis longer than 1, as a classifier's has.
bool is_row_of_scores(const TensorInfo& output);

}  // namespace dunnock
