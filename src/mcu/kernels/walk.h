// Builds the nested loops of firmware/walk.h.
#pragma once

#include <string>
#include <vector>

#include "mcu/kernels/lowering.h"

namespace dunnock::mcu {

struct Walked {
  ValueId value;
  StridedView view;
};

/// The three views have one shape. A walk with one input has it on both sides.
struct Walk {
  StridedView output;
  Walked left;
  Walked right;
  /// The type at the end of the loops, and the members that it needs.
  std::string end;
  Kernel kernel;
  /// For each time that the end is reached.
  int64_t instructions = 4;
  /// Whether its end changes no value.
  bool only_copies = false;
  /// An axis that the left input follows in the order of the kernel's array `indices`.
  int picked_axis = -1;
};

/// A walk that gives each element of `input` to the kernel's Finish.
Walk mapping(const StridedView& output, const Walked& input);

/// The loops of a walk as a type.
std::string loops_type(const Walk& walk);

/// Walks that together write the node's output. They go by rows if all of them can.
Lowering lower_walks(const Site& site, std::vector<Walk> walks);

}  // namespace dunnock::mcu
