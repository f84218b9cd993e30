// Upper bounds on the stack and the flash of firmware, without a compiler. The tests hold them
// against builds by GCC at -O2 and -Os.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "mcu/firmware.h"

namespace dunnock::mcu {

int64_t stack_bytes_of(const Firmware& firmware);
int64_t flash_bytes_of(const Firmware& firmware);

// The printer stores these as they are counted.

/// Finds the arrays that an earlier kernel has too, as the rounds of an unrolled loop do.
class SharedArrays {
 public:
  explicit SharedArrays(const Firmware& firmware) : is_learning_(firmware.learning_bytes > 0) {}

  /// The name of an equal array that came before. If there is none, this one goes by `name`.
  std::optional<std::string> earlier(const Array& array, const std::string& name);

 private:
  /// Training refers to arrays by their own names.
  bool is_learning_;
  std::map<std::tuple<std::string, DType, std::string_view>, std::string> names_;
};

/// Whether a first state needs no copy in flash.
bool is_one_byte_repeated(const Tensor& tensor);

/// A stage of several layers has a table in flash, with a layer and a row for each step.
int64_t turn_bytes(const Stage& stage);

}  // namespace dunnock::mcu
