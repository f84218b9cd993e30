// How training joins the plan of a model's firmware. Its layers share the model's row schedule.
#pragma once

#include <map>

#include "mcu/firmware.h"
#include "mcu/kernels/lowering.h"

namespace dunnock::mcu {

struct Additions {
  static constexpr ValueId kEnd = -1;

  struct Added {
    /// Its output is a value of the graph that no node writes.
    Layer layer;
    Lowering lowering;
  };

  /// In place of the usual ones, by the output of their node.
  std::map<ValueId, Lowering> lowerings;
  /// Each comes right after the value that is its key, or at kEnd. Equal keys keep their order.
  std::multimap<ValueId, Added> layers;
  int64_t static_bytes = 0;
  /// A loss reads it at the end, so it may not be turned in its place.
  std::optional<ValueId> kept_input;
};

/// Takes the result of device_graph(), with the values that the additions need.
Firmware plan_firmware(Graph graph, const Target& target, const Additions& additions);

}  // namespace dunnock::mcu
