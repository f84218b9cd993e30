// What a trained state comes to.
#pragma once

#include <string>

#include "dunnock/model.h"
#include "graph/training/state.h"

namespace dunnock {

/// In lower-case hex.
std::string weights_sha256(const training::State& state);

Model trained_model(const training::TrainingGraph& graph, const training::State& state,
                    const RunOptions& options);

}  // namespace dunnock
