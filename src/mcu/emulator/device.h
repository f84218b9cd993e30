// Firmware at work on an emulated board.
#pragma once

#include <span>
#include <vector>

#include "mcu/emulator/program.h"
#include "mcu/firmware.h"

namespace dunnock::mcu {

struct DeviceOptions {
  ProgramOptions program;
  /// Runs the self-test before each input. It then counts as flash.
  bool runs_self_test = false;
};

struct DeviceRun {
  std::vector<Tensor> outputs;
  int64_t instructions = 0;
  /// Of the linked program, without the board's own code and data.
  int64_t flash_bytes = 0;
  int64_t static_bytes = 0;
  /// The deepest that the painted stack was written.
  int64_t stack_bytes = 0;

  int64_t ram_bytes() const { return static_bytes + stack_bytes; }
};

/// Inputs and outputs are those of Firmware::graph. Each call starts from reset, with litter in
/// the arena, and throws if a guard beside the arena was written or the self-test failed.
class Device {
 public:
  /// Prints, compiles and links the firmware.
  explicit Device(Firmware firmware, const DeviceOptions& options = {});

  const Firmware& firmware() const { return firmware_; }

  DeviceRun run(std::span<const Tensor> inputs) const;
  /// By ValueId, the inputs, the outputs and what each layer wrote.
  std::vector<Tensor> trace(std::span<const Tensor> inputs) const;
  /// For each of Firmware::layers. The cost of observing is taken off evenly, so they add up to
  /// `total`, which is run()'s count.
  std::vector<int64_t> layer_instructions(std::span<const Tensor> inputs, int64_t total) const;

 private:
  struct Answer;
  Answer ask(board::Request request, std::span<const Tensor> inputs) const;

  Firmware firmware_;
  Program program_;
};

}  // namespace dunnock::mcu
