// Firmware that learns, on an emulated board.
#pragma once

#include "graph/training/learner.h"
#include "mcu/emulator/device.h"

namespace dunnock::mcu {

/// Each call starts the board from reset, with litter in the arena and the state from the call
/// before. It throws if the firmware wrote beside its arena or took more RAM than it states.
class DeviceLearner final : public training::Learner {
 public:
  struct Sample {
    /// As the forward graph takes them.
    std::span<const Tensor> inputs;
    training::Lesson lesson;
  };

  DeviceLearner(training::TrainingGraph graph, const Target& target,
                const DeviceOptions& options = {});

  firmware::LossResult step(std::span<const Tensor> inputs,
                            const training::Lesson& lesson) override;
  training::State state() override { return state_; }

  /// Several steps in one run of the emulator. It returns their losses.
  std::vector<uint64_t> steps(std::span<const Sample> samples);

  const Firmware& firmware() const { return firmware_; }
  /// The most instructions and stack of any step so far. It has no outputs.
  const DeviceRun& measured() const { return measured_; }

 private:
  void put_sample(const Sample& sample, std::string& message) const;

  training::TrainingGraph graph_;
  Firmware firmware_;
  Program program_;
  training::State state_;
  DeviceRun measured_;
};

}  // namespace dunnock::mcu
