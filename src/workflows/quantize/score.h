#pragma once

#include <optional>
#include <vector>

#include "dunnock/quantize.h"

namespace dunnock {

/// How far one model is from another, in the points of QuantizeOptions::max_drop.
struct Drop {
  QuantizeScore score;
  /// Of the points, as an estimate from so few samples.
  double standard_error = 0;
  /// Squared error as a share of the signal's energy, summed over the outputs.
  double noise = 0;
};

/// What a model gives on samples, of which there is at least one, to hold other models against.
class Baseline {
 public:
  Baseline(const Model& model, Samples samples, const Progress& progress = {});

  Drop drop_of(const Model& other, const Progress& progress = {}) const;

 private:
  struct Answers {
    /// Of every stride_-th sample.
    std::vector<std::vector<Tensor>> outputs;
    /// By sample, if the model is a classifier.
    std::vector<int> top_classes;
    /// By sample, if the data's classes are the model's.
    std::vector<int> labels;
  };

  Answers answers_of(const Model& model, const Progress& progress) const;
  void compare_values(const Answers& other, Drop& drop) const;
  void compare_classes(const Answers& other, Drop& drop) const;

  Samples samples_;
  std::vector<TensorInfo> outputs_;
  int64_t stride_;
  Answers answers_;
};

}  // namespace dunnock
