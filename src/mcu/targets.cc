#include "mcu/targets.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "core/error.h"
#include "dunnock/target.h"

namespace dunnock {
namespace mcu {
namespace {

struct TargetRow {
  std::string_view name;
  const Core* core;
  Board board;
};

std::span<const TargetRow> target_rows() {
  static const TargetRow kRows[] = {
      {"portable",
       nullptr,
       {.machine = "mps2-an385", .flags = {"-mcpu=cortex-m3", "-mthumb"}, .ram_start = 0x21000000}},
      {"cortex-m4",
       &dsp_core(),
       {.machine = "mps2-an386",
        .flags = {"-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard"},
        .ram_start = 0x21000000}},
      {"cortex-m7",
       &dsp_core(),
       {.machine = "mps2-an500",
        .flags = {"-mcpu=cortex-m7", "-mthumb", "-mfloat-abi=hard"},
        .ram_start = 0x60000000}},
      {"cortex-m55",
       &helium_core(),
       {.machine = "mps3-an547",
        .flags = {"-mcpu=cortex-m55", "-mthumb", "-mfloat-abi=hard"},
        .flash_start = 0x28000000,
        .flash_bytes = 8 << 20,
        .ram_start = 0x60000000,
        .counters = 0x49302000,
        .ticks_per_second = 20'000'000}},
  };
  return kRows;
}

const TargetRow& target_row(std::string_view name) {
  for (const TargetRow& row : target_rows()) {
    if (row.name == name) return row;
  }
  refuse("there is no firmware for the target '{}'; choose one of {}", name,
         fmt::join(target_names(), ", "));
}

}  // namespace

const Core* core_for(std::string_view target) { return target_row(target).core; }
const Board& board_for(std::string_view target) { return target_row(target).board; }

}  // namespace mcu

std::vector<std::string_view> target_names() {
  std::vector<std::string_view> names(mcu::target_rows().size());
  std::ranges::transform(mcu::target_rows(), names.begin(), &mcu::TargetRow::name);
  return names;
}

}  // namespace dunnock
