#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include "mcu/training/device_learner.h"

namespace dunnock::testing {

/// Teaches both the same samples, and compares each loss and then the whole state.
inline ::testing::AssertionResult learn_alike(mcu::DeviceLearner& device, training::Learner& host,
                                              std::span<const mcu::DeviceLearner::Sample> samples) {
  const std::vector<uint64_t> losses = device.steps(samples);
  for (size_t step = 0; step < samples.size(); ++step) {
    const uint64_t expected = host.step(samples[step].inputs, samples[step].lesson).total;
    if (losses[step] != expected)
      return ::testing::AssertionFailure()
             << "step " << step << " has the loss " << losses[step] << " for " << expected;
  }
  const training::State expected = host.state();
  const training::State actual = device.state();
  const auto differs = std::ranges::mismatch(expected.bytes(), actual.bytes()).in1;
  if (differs != expected.bytes().end())
    return ::testing::AssertionFailure()
           << "the states differ at byte " << differs - expected.bytes().begin();

  const mcu::Firmware& stated = device.firmware();
  const mcu::DeviceRun& used = device.measured();
  if (stated.ram_bytes() - used.ram_bytes() > 512 || used.flash_bytes > stated.flash_bytes) {
    return ::testing::AssertionFailure()
           << "it states " << stated.ram_bytes() << " of RAM and " << stated.flash_bytes
           << " of flash, but uses " << used.ram_bytes() << " and " << used.flash_bytes;
  }
  return ::testing::AssertionSuccess();
}

}  // namespace dunnock::testing
