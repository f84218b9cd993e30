#pragma once

#include <memory>

#include "cpu/engine.h"
#include "graph/training/learner.h"

namespace dunnock::cpu {

/// Trains with the engine's kernels. Threads share only the larger layers of the forward pass.
std::unique_ptr<training::Learner> host_learner(training::TrainingGraph graph,
                                                const EngineOptions& options = {});

}  // namespace dunnock::cpu
