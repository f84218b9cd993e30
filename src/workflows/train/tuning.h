// Choices that are made by short trials on the user's data. They count steps and not seconds, so a
// seed gives the same choice on every machine.
#pragma once

#include "passes/training/differentiate.h"
#include "workflows/train/course.h"

namespace dunnock {

/// The peak rate for a course. Its own is ignored.
double find_rate(const TrainingTask& task, const training::TrainingGraph& graph,
                 CourseOptions course);

/// What to train within the RAM of `options.target`. Throws BudgetError if not even the last layer
/// fits.
training::Selection find_selection(const TrainingTask& task, const TrainOptions& options,
                                   CourseOptions course);

}  // namespace dunnock
