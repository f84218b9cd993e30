// Firmware that learns: one row schedule over the forward pass, what it keeps, and the backward
// pass.
#pragma once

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

}  // namespace dunnock::mcu
