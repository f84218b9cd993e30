#pragma once

#include <fmt/core.h>

#include <chrono>
#include <string>
#include <string_view>
#include <utility>

#include "cli/json.h"
#include "cli/table.h"
#include "dunnock/progress.h"

namespace dunnock::cli {

/// What a command has to say. It fills in both `json` and the text, and one of them is printed once
/// it has finished, so a refusal leaves standard output empty.
class Report {
 public:
  Json json = Json::Object();

  /// Set by --json, for a command that would rather not build both forms.
  bool wants_json = false;

  /// One line of the text. Control characters in it are escaped.
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    add_line(fmt::format(format, std::forward<Args>(args)...));
  }
  /// A table, set apart by an empty line from what is before and after it.
  void table(const Table& table);

  /// Goes to standard error, after the rest.
  void note(std::string_view sentence);
  void notes(const std::vector<std::string>& sentences);
  /// Likewise: why a check has failed.
  void failure(std::string_view message);

  /// Goes to standard error at once.
  void announce(std::string_view line);

  /// Draws a bar on standard error, if that is a terminal.
  Progress progress();
  void clear_progress();

  /// Refuses if standard output cannot take it.
  void print();

 private:
  using Clock = std::chrono::steady_clock;

  void add_line(std::string_view line);
  void draw_progress(std::string_view stage, int64_t done, int64_t total);

  std::string text_;
  std::string remarks_;
  bool follows_table_ = false;
  bool shows_bar_ = false;
  Clock::time_point last_drawn_;
};

/// "dunnock: KIND: MESSAGE" and a newline, with the message's control characters escaped.
std::string remark(std::string_view kind, std::string_view message);

/// Its name, type, shape and any scale and zero point.
Json json_of(const TensorInfo& tensor);

}  // namespace dunnock::cli
