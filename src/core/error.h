#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

#include "dunnock/error.h"

namespace dunnock {

/// Refuses the user's input.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

/// States something that only a fault of ours can make false.
inline void ensure(bool holds, const char* what) {
  if (!holds) throw std::logic_error(std::string("internal error: expected that ") + what);
}

/// Runs `work`, and puts `place` (a file or a node) in front of any refusal.
template <typename Work>
auto within(std::string_view place, Work&& work) {
  try {
    return work();
  } catch (const Error& error) {
    refuse("{}: {}", place, error.what());
  }
}

}  // namespace dunnock
