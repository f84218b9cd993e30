// Turns a graph into firmware: kernels for a core, and a schedule that fits its RAM.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "dunnock/target.h"
#include "graph/graph.h"
#include "mcu/kernel.h"
#include "schedule/row_schedule.h"

namespace dunnock::mcu {

/// Kernels may load a whole word at a tensor's last byte.
constexpr int64_t kSpareArenaBytes = 4;

struct Layer {
  std::string name;
  /// Such as "Conv 3x3".
  std::string operation;
  ValueId output;
  int64_t macs = 0;
  bool is_float = false;
  /// Otherwise its kernels do all in one call, as if the output were one row.
  bool is_divisible = true;
  /// Called in turn for each band of rows. The layer that reads the input's rows has none.
  std::vector<Kernel> kernels;
  /// For a layer that training adds: the C++ condition under which it runs. It reports no bytes.
  std::string condition;
  /// If not 0, its kernels take turns on this many of `channels` at a time, in place of rows.
  int64_t piece = 0;
  int64_t channels = 0;
};

struct Firmware {
  Target target;
  /// What the device computes: the model without its float edges. ValueIds are the model's, so
  /// a trace of the model holds this graph's inputs, layers and outputs.
  Graph graph;
  /// One for each task of the schedule. An observer is told indices into this.
  std::vector<Layer> layers;
  /// For each value, its tensor in the schedule. A reshaped value shares its source's.
  std::vector<int> tensor_of;
  RowSchedule schedule;

  /// Upper bounds for an optimized build, without the self-test and the user's callbacks.
  int64_t stack_bytes = 0;
  int64_t flash_bytes = 0;
  /// The least budget that the model fits.
  int64_t least_ram_bytes = 0;
  /// Static RAM beside the arena. Only firmware that learns has any.
  int64_t learning_bytes = 0;

  /// The end of the arena, which the schedule leaves alone: the state, and the kernels' Lasting.
  int64_t lasting_bytes = 0;
  /// In the arena, by Lasting::owner.
  std::map<ValueId, int64_t> lasting_offsets;

  int64_t arena_bytes() const { return schedule.arena_bytes + lasting_bytes + kSpareArenaBytes; }
  /// A word says whether the state has been set.
  int64_t flag_bytes() const { return graph.first_state.empty() ? 0 : 4; }
  int64_t ram_bytes() const { return arena_bytes() + flag_bytes() + learning_bytes + stack_bytes; }
};

/// Takes a normalized graph. BudgetError gives the least RAM that would do, and the layer that
/// sets it.
Firmware plan_firmware(const Graph& model, const Target& target);

}  // namespace dunnock::mcu
