// Checkpoints at the desk. firmware/checkpoint.h has their format.
#pragma once

#include <string_view>
#include <vector>

#include "firmware/checkpoint.h"
#include "graph/training/training_graph.h"

namespace dunnock::mcu {

/// What all checkpoints of a graph have in common. The fingerprint covers the weights, biases and
/// scales, and the meaning of each byte of the state.
firmware::CheckpointHeader checkpoint_header(const training::TrainingGraph& graph,
                                             std::string_view recipe);

struct Checkpoint {
  firmware::CheckpointHeader header;
  std::string_view recipe;
  std::string_view state;
};

/// The whole checkpoints in a copy of some flash, of any model, from the newest to the oldest.
/// Refuses if there is none.
std::vector<Checkpoint> find_checkpoints(std::string_view flash);

}  // namespace dunnock::mcu
