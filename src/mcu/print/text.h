// Pieces of C. All text that comes from a model passes through c_string or identifier_for.
#pragma once

#include <fmt/core.h>

#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "mcu/array.h"

namespace dunnock::mcu {

/// A string literal of printable ASCII, which is also safe in a // comment.
std::string c_string(std::string_view text);
std::string c_float(float value);
std::string upper_case(std::string text);

class Text {
 public:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
    text_ += '\n';
  }
  void blank() { text_ += '\n'; }
  /// Fills lines with items that each end in a comma.
  void list(const std::vector<std::string>& items);
  /// Defines an array in flash, with `suffix` after its name.
  void array(const Array& array, std::string_view suffix = {});

  std::string take() { return std::move(text_); }

 private:
  std::string text_;
};

/// "input" if it is the only one, else "input_0".
std::string port_name(std::string_view kind, size_t index, size_t count);

}  // namespace dunnock::mcu
