#pragma once

#include <span>

#include "graph/training/step.h"

namespace dunnock::training {

/// A back end that trains one TrainingGraph from a state of zeros. All give the reference's bytes.
class Learner {
 public:
  virtual ~Learner() = default;

  /// The inputs have the forward graph's types and shapes.
  virtual firmware::LossResult step(std::span<const Tensor> inputs, const Lesson& lesson) = 0;
  virtual State state() = 0;
};

class ReferenceLearner final : public Learner {
 public:
  explicit ReferenceLearner(TrainingGraph graph)
      : graph_(std::move(graph)), state_(graph_.layout) {}

  firmware::LossResult step(std::span<const Tensor> inputs, const Lesson& lesson) override {
    return reference_step(graph_, state_, inputs, lesson).loss;
  }
  State state() override { return state_; }

 private:
  TrainingGraph graph_;
  State state_;
};

}  // namespace dunnock::training
