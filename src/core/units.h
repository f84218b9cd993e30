// Texts for the cells of tables.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "dunnock/tensor_info.h"

namespace dunnock {

/// "1.35", "13.5" or "135".
std::string three_digits(double number);
/// "912 bytes", "86.0 KiB" or "2.42 MiB".
std::string bytes_text(int64_t bytes);
/// "840 ns", "212 us" or "1.35 ms".
std::string duration_text(double microseconds);
/// "59.5%".
std::string percent_text(double percent);
/// "float32[1,10]".
std::string type_text(const TensorInfo& tensor);
/// Cut to about `most` bytes, with "..." in the middle.
std::string shortened(std::string_view text, size_t most);

}  // namespace dunnock
