// Training a step at a time, as a device does. train.h has the whole job.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dunnock/loss.h"
#include "dunnock/model.h"
#include "dunnock/plan.h"

namespace dunnock {

/// An int8 model with a new classifier of zeros for these classes. A softmax after it stays.
Model with_new_classes(const Model& model, const std::vector<std::string>& classes);

/// An int8 model with its classifier as it is, and outputs of zeros for these classes after it. The
/// model has to name its own classes.
Model with_added_classes(const Model& model, const std::vector<std::string>& classes);

struct TrainerOptions {
  Loss loss = Loss::kCrossEntropy;
  /// Without one, every layer trains that a gradient reaches.
  std::optional<TrainingPlan> plan;
  /// Samples whose gradients add up to one update.
  int accumulation = 1;
  /// For the rounding of updates.
  uint32_t seed = 0;
};

/// Trains an int8 model. The same steps give the same bytes on every processor and device.
class Trainer {
 public:
  explicit Trainer(const Model& model, const TrainerOptions& options = {});
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  /// As in plain SGD, for one sample. It starts at 0.001.
  void set_rate(float rate);

  // Each learns from one sample, and returns its loss from before the step. A refusal changes
  // nothing.

  /// For Loss::kCrossEntropy.
  double step(const Tensor& input, int label);
  /// For Loss::kMeanSquaredError.
  double step(const Tensor& input, std::span<const float> targets);
  /// For Loss::kReconstruct.
  double step(const Tensor& input);

  /// What has been learned so far, as an ordinary int8 model.
  Model model() const;
  /// Of the changes to the weights and biases, in the bytes that a device holds.
  std::string weights_sha256() const;

 private:
  struct Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace dunnock
