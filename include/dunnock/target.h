#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/error.h"

namespace dunnock {

/// A microcontroller, and how a model is to run on it.
struct Target {
  /// One of target_names().
  std::string name = "portable";
  /// For the input, activations, scratch and stack together. Without it, firmware takes the least
  /// RAM that is within 3% of its best speed.
  std::optional<int64_t> ram_bytes;
  /// The firmware pulls its image a row at a time through a callback, as from a camera.
  bool input_by_rows = false;
};

/// "portable", for any 32-bit core, and the Cortex-M cores that have kernels of their own.
std::vector<std::string_view> target_names();

/// A model does not fit in Target::ram_bytes. The message names the layer that is in the way.
class BudgetError : public Error {
 public:
  BudgetError(const std::string& message, int64_t least_bytes)
      : Error(message), least_bytes_(least_bytes) {}

  /// The smallest budget that would do.
  int64_t least_bytes() const { return least_bytes_; }

 private:
  int64_t least_bytes_;
};

}  // namespace dunnock
