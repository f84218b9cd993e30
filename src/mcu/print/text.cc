#include "mcu/print/text.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "mcu/print/print.h"

namespace dunnock::mcu {
namespace {

constexpr size_t kLineLength = 100;
constexpr size_t kLongestIdentifier = 48;

/// The folder with NAME.h goes on a project's include path, where it must hide no other header.
constexpr std::array<std::string_view, 33> kTakenHeaderNames = {
    "alloca", "arduino",  "assert", "complex", "ctype",   "endian", "errno",  "features", "fenv",
    "float",  "inttypes", "limits", "locale",  "main",    "malloc", "math",   "memory",   "newlib",
    "sched",  "setjmp",   "signal", "stdarg",  "stdbool", "stddef", "stdint", "stdio",    "stdlib",
    "string", "strings",  "time",   "unistd",  "wchar",   "wctype"};

std::string element_text(const Array& array, int64_t index) {
  const double value = array.values.get(index);
  if (array.element_type == "float") return c_float(static_cast<float>(value));
  const auto whole = static_cast<int64_t>(value);
  if (array.element_type == "uint32_t")
    return fmt::format("0x{:08x}", static_cast<uint32_t>(whole));
  return std::to_string(whole);
}

}  // namespace

std::string c_string(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char byte : text) {
    // A question mark could begin a trigraph, and a star could end or begin a comment.
    const bool is_plain = byte >= ' ' && byte <= '~' &&
                          std::string_view("\"\\?*").find(byte) == std::string_view::npos;
    literal += is_plain ? std::string(1, byte) : fmt::format("\\{:03o}", byte);
  }
  return literal + '"';
}

std::string c_float(float value) {
  if (std::isnan(value)) return "__builtin_nanf(\"\")";
  if (std::isinf(value)) return value < 0 ? "-__builtin_inff()" : "__builtin_inff()";
  const std::string digits = fmt::format("{}", value);
  return digits + (digits.find_first_of(".e") == std::string::npos ? ".0F" : "F");
}

std::string upper_case(std::string text) {
  for (char& letter : text) letter = letter >= 'a' && letter <= 'z' ? letter - 'a' + 'A' : letter;
  return text;
}

std::string identifier_for(std::string_view name) {
  std::string identifier;
  for (char letter : name) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    if ((letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9')) {
      identifier += letter;
    } else if (!identifier.empty() && identifier.back() != '_') {
      identifier += '_';
    }
  }
  if (identifier.empty() || identifier[0] <= '9' ||
      std::ranges::count(kTakenHeaderNames,
                         identifier.substr(0, identifier.find_last_not_of('_') + 1)) > 0) {
    identifier.insert(0, "model_");
  }
  identifier.resize(std::min(identifier.size(), kLongestIdentifier));
  if (identifier.back() == '_') identifier.pop_back();
  return identifier;
}

void Text::list(const std::vector<std::string>& items) {
  std::string row = "   ";
  for (const std::string& item : items) {
    if (row.size() > 3 && row.size() + item.size() + 2 > kLineLength) {
      line("{}", row);
      row = "   ";
    }
    row += ' ' + item + ',';
  }
  line("{}", row);
}

void Text::array(const Array& array, std::string_view suffix) {
  std::vector<std::string> items;
  for (int64_t i = 0; i < array.values.size(); ++i) {
    std::string& item = items.emplace_back(element_text(array, i));
    if (array.fields == 1) continue;
    const int64_t field = i % array.fields;
    if (field == 0) item.insert(0, array.fields_in_array > 0 ? "{{" : "{");
    if (field + 1 == array.fields_in_array) item += '}';
    if (field + 1 == array.fields) item += '}';
  }
  line("alignas({}) const {} {}{}[] = {{", array.element_type == "int64_t" ? 8 : 4,
       array.element_type, array.name, suffix);
  list(items);
  line("}};");
}

std::string port_name(std::string_view kind, size_t index, size_t count) {
  return count == 1 ? std::string(kind) : fmt::format("{}_{}", kind, index);
}

}  // namespace dunnock::mcu
