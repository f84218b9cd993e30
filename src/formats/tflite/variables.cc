#include "formats/tflite/variables.h"

#include "core/error.h"
#include "formats/compose/math.h"

namespace dunnock::tflite {

int64_t Variables::handle(const std::string& key, const std::string& name) {
  const auto [found, is_new] = handles_.try_emplace(key, std::ssize(variables_));
  if (is_new) variables_.push_back({name});
  return found->second;
}

Variables::Variable& Variables::at(int64_t handle) {
  if (handle < 0 || handle >= std::ssize(variables_)) refuse("its first input is no variable");
  return variables_[handle];
}

/// A variable holds codes, whatever scales its writer and its reader state.
ValueId Variables::same_codes_in(ValueId value, const Encoding& encoding) {
  const Encoding held = builder_[value].encoding;
  if (held == encoding) return value;
  if (held.dtype != encoding.dtype || held.scales.size() != 1 || encoding.scales.size() != 1)
    refuse("it is written as {}, but read as {}", to_string(held), to_string(encoding));
  const auto steps = static_cast<float>(held.zero_point() - encoding.zero_point());
  const ValueId reals = builder_.add(Identity{}, {value}, Encoding{});
  const ValueId shifted =
      compose::apply(builder_, Binary::kAdd, reals, builder_.scalar(steps * held.scale()));
  return builder_.add(
      Identity{}, {compose::times(builder_, shifted, encoding.scale() / held.scale())}, encoding);
}

ValueId Variables::read(int64_t handle, const Value& declared) {
  Variable& variable = at(handle);
  if (!variable.latest) {
    if (!variable.first) {
      expect_foldable(declared.shape);
      variable.first = std::make_shared<const Tensor>(
          quantized(Tensor(DType::kFloat32, declared.shape), declared.encoding));
    }
    variable.latest = variable.input =
        builder_.state_input(variable.name, variable.first, declared.encoding);
    state_.push_back(handle);
  }
  return same_codes_in(*variable.latest, declared.encoding);
}

void Variables::assign(int64_t handle, ValueId value) { at(handle).latest = value; }

void Variables::keep_as_first() {
  for (Variable& variable : variables_) {
    if (!variable.latest) continue;
    variable.first = builder_[*std::exchange(variable.latest, std::nullopt)].constant;
    if (!variable.first || variable.input)
      refuse("it must come first, and set the variable '{}' to a constant", variable.name);
  }
}

void Variables::add_outputs() {
  for (const int64_t handle : state_) {
    const Variable& variable = at(handle);
    within(fmt::format("variable '{}'", variable.name), [&] {
      const Encoding encoding = builder_[*variable.input].encoding;
      builder_.output(variable.name + "/next", same_codes_in(*variable.latest, encoding),
                      encoding.dtype);
    });
  }
}

}  // namespace dunnock::tflite
