#pragma once

#include <optional>
#include <string>

#include "cli/flags.h"
#include "dunnock/model.h"

namespace dunnock::cli {

/// --state, which says what of a model lasts between calls.
class StateFlag {
 public:
  void declare(Flags& flags);
  /// The model as it is, if the flag was not given.
  Model applied_to(const Model& model) const;
  bool makes_state() const;

 private:
  std::optional<std::string> text_;
};

}  // namespace dunnock::cli
