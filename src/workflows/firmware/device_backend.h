// An emulated microcontroller, as something that verify() can check.
#pragma once

#include "dunnock/target.h"
#include "mcu/emulator/device.h"
#include "workflows/verify/backend.h"

namespace dunnock {

/// The whole of a model: the firmware on its board, and on the host the edges that it leaves out.
/// A run throws if it takes more RAM than the firmware states.
class DeviceProgram : public Program {
 public:
  DeviceProgram(Graph model, const Target& target, const mcu::DeviceOptions& options = {});

  std::vector<Tensor> run(std::span<const Tensor> inputs) const override;
  std::vector<Tensor> trace(std::span<const Tensor> inputs) const override;

  /// Runs the firmware on what the host makes of the model's inputs.
  mcu::DeviceRun measure(std::span<const Tensor> inputs) const;
  const mcu::Firmware& firmware() const { return device_.firmware(); }

 private:
  /// By ValueId, the model's inputs and all that the host computes of them.
  std::vector<Tensor> lead_in(std::span<const Tensor> inputs) const;
  /// Evaluates each of the host's nodes that is still to do and has its inputs.
  void evaluate_edges(std::vector<Tensor>& values) const;

  Graph model_;
  mcu::Device device_;
  /// Indices into model_.nodes.
  std::vector<size_t> edges_;
};

/// The budget and the rows of `target` apply to `model`, and not to parts of it that run alone.
std::unique_ptr<Backend> device_backend(const Graph& model, const Target& target);

}  // namespace dunnock
