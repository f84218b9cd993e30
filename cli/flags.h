#pragma once

#include <concepts>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <limits>
#include <optional>
#include <string>

namespace dunnock::cli {

// Each type that a flag can fill has a parse_into(), which refuses other text.

void parse_into(std::string& variable, const std::string& text);
void parse_into(std::filesystem::path& variable, const std::string& text);
/// Finite, and not negative.
void parse_into(double& variable, const std::string& text);
int64_t whole_number(const std::string& text, int64_t least, int64_t most);

/// Not negative.
template <std::integral Integer>
void parse_into(Integer& variable, const std::string& text) {
  constexpr auto kMost = std::min<uint64_t>(std::numeric_limits<Integer>::max(), INT64_MAX);
  variable = static_cast<Integer>(whole_number(text, 0, kMost));
}
template <typename Item>
void parse_into(std::optional<Item>& variable, const std::string& text) {
  parse_into(variable.emplace(), text);
}

/// What a command takes. Only main.cc knows the library that parses it, which is slow to compile.
class Flags {
 public:
  using Setter = std::function<void(const std::string&)>;

  struct Flag {
    /// "--threads" or "-o,--output"; or "MODEL" for an argument that goes by its position.
    std::string names;
    /// "N" in "--threads N". A flag without one is a switch.
    std::string value_name;
    std::string help;
    /// Called once for each value. An Error that it throws gets the flag's name in front.
    Setter set;
    std::string group;
    bool is_required = false;
    bool takes_all_that_follow = false;
    /// With one value each time.
    bool may_recur = false;

    Flag& required() {
      is_required = true;
      return *this;
    }
  };

  Flag& add_setter(std::string names, std::string value_name, std::string help, Setter set);

  template <typename Variable>
  Flag& add(const std::string& names, const std::string& value_name, const std::string& help,
            Variable& variable) {
    return add_setter(names, value_name, help,
                      [&variable](const std::string& text) { parse_into(variable, text); });
  }

  /// A whole number from 1 to `most`.
  template <std::integral Integer>
  Flag& add_count(const std::string& names, const std::string& help, Integer& variable,
                  int64_t most = INT32_MAX) {
    return add_setter(names, "N", help, [&variable, most](auto& text) {
      variable = static_cast<Integer>(whole_number(text, 1, most));
    });
  }

  Flag& add_switch(std::string names, std::string help, bool& variable);

  /// The heading in --help of the flags that are added from now on.
  void start_group(std::string heading) { group_ = std::move(heading); }

  const std::deque<Flag>& all() const { return flags_; }

 private:
  std::deque<Flag> flags_;
  std::string group_ = "Options";
};

}  // namespace dunnock::cli
