// The C interface of firmware that learns.
#pragma once

#include <string>

#include "graph/training/training_graph.h"
#include "mcu/print/print.h"

namespace dunnock::mcu {

struct LearningOptions {
  /// The classifier's last outputs, which are not in use until the firmware adds classes.
  int64_t spare_classes = 0;
  /// Bytes for each checkpoint to carry, from which the desk can make the graph again.
  std::string recipe;
};

/// Fills in what `about` says of learning, for the firmware that plan_training() made of `graph`.
About with_learning(About about, const training::TrainingGraph& graph, const Firmware& firmware,
                    const LearningOptions& options = {});

}  // namespace dunnock::mcu
