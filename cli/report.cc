#include "cli/report.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "core/error.h"
#include "core/text.h"

namespace dunnock::cli {

void Report::add_line(std::string_view line) {
  if (std::exchange(follows_table_, false) && !line.empty()) text_ += '\n';
  text_ += escaped(line) + '\n';
}

void Report::table(const Table& table) {
  if (table.is_empty()) return;
  if (!text_.empty() && !text_.ends_with("\n\n")) text_ += '\n';
  text_ += table.text();
  follows_table_ = true;
}

void Report::note(std::string_view sentence) {
  remarks_ += remark("note", sentence);
  json["notes"].push_back(sentence);
}

void Report::notes(const std::vector<std::string>& sentences) {
  for (const std::string& sentence : sentences) note(sentence);
}

void Report::failure(std::string_view message) { remarks_ += remark("failed", message); }

void Report::announce(std::string_view line) {
  clear_progress();
  std::fputs((escaped(line) + '\n').c_str(), stderr);
}

Progress Report::progress() {
  if (isatty(STDERR_FILENO) == 0) return {};
  return [this](std::string_view stage, int64_t done, int64_t total) {
    draw_progress(stage, done, total);
  };
}

void Report::draw_progress(std::string_view stage, int64_t done, int64_t total) {
  constexpr int64_t kBarWidth = 30;
  const Clock::time_point now = Clock::now();
  if (now - last_drawn_ < std::chrono::milliseconds(100) || total <= 0) return;
  last_drawn_ = now;
  shows_bar_ = true;
  const std::string bar(std::clamp<int64_t>(kBarWidth * done / total, 0, kBarWidth), '#');
  const std::string line = fmt::format("\r{} [{:.<{}}] {}/{}\x1b[K", shortened(escaped(stage), 24),
                                       bar, kBarWidth, with_commas(done), with_commas(total));
  std::fputs(line.c_str(), stderr);
}

void Report::clear_progress() {
  if (std::exchange(shows_bar_, false)) std::fputs("\r\x1b[K", stderr);
}

void Report::print() {
  clear_progress();
  if (wants_json) text_ = json.text() + '\n';
  if (std::fputs(text_.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    refuse("standard output cannot be written: {}", std::generic_category().message(errno));
  }
  std::fputs(remarks_.c_str(), stderr);
}

std::string remark(std::string_view kind, std::string_view message) {
  std::string text = fmt::format("dunnock: {}: ", kind);
  for (const std::string_view line : split_at(message, '\n')) text += escaped(line) + '\n';
  return text;
}

Json json_of(const TensorInfo& tensor) {
  Json json =
      Json::Object{{"name", tensor.name}, {"type", name_of(tensor.dtype)}, {"shape", tensor.shape}};
  if (tensor.scale != 0) {
    json["scale"] = double{tensor.scale};
    json["zero_point"] = tensor.zero_point;
  }
  return json;
}

}  // namespace dunnock::cli
