#pragma once

#include <cstdint>
#include <string_view>

namespace dunnock {

/// The bytes in "36000", "64K" or "1.5 MiB". Refuses other text.
int64_t size_in_bytes(std::string_view text);

}  // namespace dunnock
