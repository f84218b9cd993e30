// What a target's name stands for. targets.cc has the one list of them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "mcu/cores/core.h"

namespace dunnock::mcu {

/// A machine of QEMU.
struct Board {
  std::string_view machine;
  /// What a compiler needs to know of its processor.
  std::vector<std::string> flags;
  /// Of the flash, without the kilobyte at 0 that the vectors take.
  uint32_t flash_start = 1024;
  uint32_t flash_bytes = (4 << 20) - 1024;
  /// Of at least 16 MB.
  uint32_t ram_start;
  /// The address and the rate of its FPGA's counters, by which instructions are counted.
  uint32_t counters = 0x40028000;
  int64_t ticks_per_second = 25'000'000;
};

/// Null for the portable core. Both refuse a name that is not one of target_names().
const Core* core_for(std::string_view target);
const Board& board_for(std::string_view target);

}  // namespace dunnock::mcu
