// Firmware that learns: one row schedule over the forward pass, what it keeps, and the backward
// pass.
#pragma once

#include <string>
#include <vector>

#include "graph/training/training_graph.h"
#include "mcu/firmware.h"

namespace dunnock::mcu {

/// Throws BudgetError as plan_firmware() does, and refuses a rule that firmware has no kernel for.
Firmware plan_training(const training::TrainingGraph& graph, const Target& target);

// These answer also where plan_training() has no kernel.

/// The ram_bytes() of plan_training()'s firmware: arena, trained state and stack.
int64_t training_ram_bytes(const training::TrainingGraph& graph, const Target& target);

/// The least budget that the graph fits, whatever the target's is.
int64_t least_training_ram_bytes(const training::TrainingGraph& graph, const Target& target);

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
