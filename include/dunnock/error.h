#pragma once

#include <stdexcept>

namespace dunnock {

/// Input that dunnock refuses. The message says what was found and what to do about it.
/// A fault in dunnock itself is a std::logic_error instead.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace dunnock
