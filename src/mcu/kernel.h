// One call of a kernel in firmware/, as typed data. Only print/ turns it into text.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "mcu/array.h"

namespace dunnock::mcu {

/// A tensor as a kernel reads or writes it: Layer::NAME::row(y).
struct Access {
  std::string name;
  ValueId value;
  /// In elements. Without a stride, these are the tensor's own rows.
  int64_t offset = 0;
  std::optional<int64_t> row_stride;
};

/// A part of the layer's scratch: Layer::NAME::row(0).
struct ScratchPart {
  std::string name;
  DType dtype;
  int64_t offset = 0;
};

/// Memory that no other layer uses: Layer::Lasting::row(0). Kernels with one owner share it.
struct Lasting {
  ValueId owner;
  int64_t bytes;
};

/// The members of the struct that specializes the function.
struct Kernel {
  /// A template in firmware/, called as function<Layer>(rows).
  std::string function;
  /// If other kernels refer to its struct, that is called "Layer" and then this.
  std::string name;
  std::vector<std::string> headers;
  std::vector<Access> tensors;
  std::vector<ScratchPart> scratch;
  /// Each becomes `using first = second`, after the constants. The struct calls itself Self.
  std::vector<std::pair<std::string, std::string>> types;
  std::vector<std::pair<std::string, int64_t>> constants;
  std::vector<Array> arrays;
  std::optional<Lasting> lasting;

  /// Upper bounds on what it adds to the program, without the arrays. Code that layers may share
  /// stands in `routines`, under a name that is equal where the code is.
  int64_t code_bytes = 0;
  std::map<std::string, int64_t> routines;
  /// What it needs beyond the stack that is allowed to every kernel.
  int64_t extra_stack_bytes = 0;
};

}  // namespace dunnock::mcu
