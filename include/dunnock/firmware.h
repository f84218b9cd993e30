// Models on microcontrollers. Where a model does not fit Target::ram_bytes, all of these but
// inspect_firmware() throw BudgetError.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "dunnock/model.h"
#include "dunnock/target.h"

namespace dunnock {

struct FirmwareLayer {
  /// As inspect() names it.
  std::string name;
  /// Such as "Conv 3x3".
  std::string operation;
  Shape shape;
  int64_t macs = 0;
  bool is_float = false;
  /// Only from bench_firmware(). They add up to the model's.
  int64_t instructions = 0;
  /// The most of the arena that is in use while it runs.
  int64_t ram_bytes = 0;
};

/// The stack and the flash are upper bounds, except from bench_firmware(), which measures them.
struct FirmwareReport {
  std::vector<FirmwareLayer> layers;
  int64_t macs = 0;
  /// It holds the inputs, the activations and the scratch.
  int64_t arena_bytes = 0;
  /// What firmware that learns has beside it: the trained state, and a little for the step.
  int64_t learning_bytes = 0;
  int64_t stack_bytes = 0;
  int64_t flash_bytes = 0;
  /// The smallest budget that the model fits, and the layer that needs most of the arena.
  int64_t least_ram_bytes = 0;
  std::string fullest_layer;
  /// Of one run, and only from bench_firmware().
  int64_t instructions = 0;

  int64_t ram_bytes() const { return arena_bytes + learning_bytes + stack_bytes; }
};

/// Needs no toolchain. If the model does not fit the budget, this describes its least RAM.
FirmwareReport inspect_firmware(const Model& model, const Target& target);

/// Builds the firmware with gcc-arm-none-eabi and runs it in qemu-system-arm, on a seeded input.
FirmwareReport bench_firmware(const Model& model, const Target& target);

struct Export {
  /// The C identifier that begins the names of its files, functions and macros.
  std::string name;
  /// Relative to the folder.
  std::vector<std::filesystem::path> files;
  FirmwareReport report;
  /// Sentences for the user.
  std::vector<std::string> notes;
};

/// Writes sources and project files. `name` may be any text. It replaces an earlier export of that
/// name in `folder`, but refuses, having written nothing, to replace a file that was edited or is
/// not an export's.
Export export_firmware(const Model& model, const Target& target,
                       const std::filesystem::path& folder, const std::string& name = "model");

}  // namespace dunnock
