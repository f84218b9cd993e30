#include "cli/state_flag.h"

#include <vector>

#include "core/error.h"
#include "core/text.h"
#include "dunnock/stream.h"

namespace dunnock::cli {

void StateFlag::declare(Flags& flags) {
  flags.add_setter("--state", "IN=OUT,...",
                   "Inputs that are state, with the outputs that they take next;\n"
                   "auto pairs them by shape, and none drops the model's own",
                   [this](const std::string& text) { text_ = text; });
}

bool StateFlag::makes_state() const { return text_ && lower_case(*text_) != "none"; }

Model StateFlag::applied_to(const Model& model) const {
  if (!makes_state()) return text_ ? without_state(model) : model;
  if (lower_case(*text_) == "auto") return with_state(model);
  std::vector<StatePair> pairs;
  for (const std::string_view pair : split_at(*text_, ',')) {
    const std::vector<std::string_view> names = split_at(pair, '=');
    if (names.size() != 2) refuse("--state takes INPUT=OUTPUT, auto or none, but not '{}'", pair);
    pairs.push_back({std::string(trimmed(names[0])), std::string(trimmed(names[1]))});
  }
  return with_state(model, pairs);
}

}  // namespace dunnock::cli
