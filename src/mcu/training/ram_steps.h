// What each saving takes off the RAM of a training step, for reports.
#pragma once

#include <string>
#include <vector>

#include "dunnock/target.h"
#include "graph/training/training_graph.h"

namespace dunnock::mcu {

struct RamStep {
  std::string step;
  int64_t bytes;
};

/// The peak as one saving after another is made. The last is that of the firmware, and those before
/// are for whole tensors that are packed without a gap. `full` trains every layer.
std::vector<RamStep> training_ram_steps(const training::TrainingGraph& full,
                                        const training::TrainingGraph& planned,
                                        const Target& target);

}  // namespace dunnock::mcu
