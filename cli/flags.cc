#include "cli/flags.h"

#include <cmath>
#include <cstdlib>

#include "core/error.h"
#include "core/text.h"

namespace dunnock::cli {

void parse_into(std::string& variable, const std::string& text) { variable = text; }

void parse_into(std::filesystem::path& variable, const std::string& text) {
  if (text.empty()) refuse("the path is empty");
  variable = text;
}

void parse_into(double& variable, const std::string& text) {
  const float number = parse_float(text).value_or(-1);
  if (!(number >= 0) || std::isinf(number)) refuse("'{}' is not a number of 0 or more", text);
  variable = std::strtod(text.c_str(), nullptr);
}

int64_t whole_number(const std::string& text, int64_t least, int64_t most) {
  const std::optional<int64_t> number = parse_integer(text);
  if (!number || *number < least) refuse("'{}' is not a whole number of {} or more", text, least);
  if (*number > most) refuse("{} is more than the limit of {}", text, most);
  return *number;
}

Flags::Flag& Flags::add_setter(std::string names, std::string value_name, std::string help,
                               Setter set) {
  flags_.push_back(
      {std::move(names), std::move(value_name), std::move(help), std::move(set), group_});
  return flags_.back();
}

Flags::Flag& Flags::add_switch(std::string names, std::string help, bool& variable) {
  return add_setter(std::move(names), "", std::move(help),
                    [&variable](const std::string&) { variable = true; });
}

}  // namespace dunnock::cli
