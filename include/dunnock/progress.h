#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace dunnock {

/// Hears how far a stage of long work has come, on the thread that asked for the work. It may be
/// empty, and it may throw to stop the work.
using Progress = std::function<void(std::string_view stage, int64_t done, int64_t total)>;

}  // namespace dunnock
