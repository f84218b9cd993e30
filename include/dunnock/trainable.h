// Firmware that learns, and the way back to the desk for what it has learned.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "dunnock/firmware.h"
#include "dunnock/loss.h"
#include "dunnock/plan.h"

namespace dunnock {

struct TrainableOptions {
  Loss loss = Loss::kCrossEntropy;
  /// Without one, every layer trains that a gradient reaches.
  std::optional<TrainingPlan> plan;
  /// Samples whose gradients add up to one update.
  int accumulation = 1;
  /// Room in the classifier for classes that are added in the field.
  int64_t spare_classes = 0;

  bool operator==(const TrainableOptions&) const = default;
};

/// As export_firmware(), for an int8 model. The firmware also trains, saves and loads.
Export export_trainable(const Model& model, const Target& target, const TrainableOptions& options,
                        const std::filesystem::path& folder, const std::string& name = "model");

struct Merged {
  /// Classes that the device added are called "class N", by their label.
  Model model;
  int64_t steps = 0;
  int64_t added_classes = 0;
  std::string weights_sha256;
};

/// `model` is the one that was exported, and `checkpoint` a file with a copy of the flash that its
/// firmware saved to. It takes the newest whole checkpoint, and refuses if there is none.
Merged merge_checkpoint(const Model& model, const std::filesystem::path& checkpoint);

}  // namespace dunnock
