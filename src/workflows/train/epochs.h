#pragma once

#include "workflows/train/course.h"

namespace dunnock {

/// Takes a whole course on the host or the emulated board, and scores the model after each epoch.
/// Returns the state after the last that finished, and throws DivergenceError if the loss grows.
training::State run_epochs(const TrainingTask& task, const training::TrainingGraph& graph,
                           const CourseOptions& course, const TrainOptions& options,
                           TrainReport& report);

}  // namespace dunnock
