#pragma once

#include <optional>

#include "workflows/train/examples.h"

namespace dunnock {

/// An int8 model whose last layer suits the data, and the samples to fit and to score it on.
struct TrainingTask {
  Model model;
  Job job;
  Examples fit;
  Examples held_out;
  std::optional<Examples> replay;
  std::optional<Examples> old_held_out;
  /// How many of `replay` join each epoch.
  int64_t replay_count = 0;

  int64_t epoch_steps() const { return fit.size() + replay_count; }
};

/// Decides the job, reads every sample, and fills in what the report says of the model as it was.
TrainingTask prepare_task(const Model& model, const Dataset& data, const TrainOptions& options,
                          TrainReport& report);

}  // namespace dunnock
