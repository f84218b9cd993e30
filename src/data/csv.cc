#include "data/csv.h"

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/text.h"

namespace dunnock::data {
namespace {

bool is_line_end(char letter) { return letter == '\n' || letter == '\r'; }

/// A spreadsheet's #N/A or #DIV/0! is not one.
bool is_comment(std::string_view line) {
  if (!line.starts_with('#')) return false;
  const size_t end = line.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ", 1);
  return end == 1 || end == line.npos || std::string_view("/!?").find(line[end]) == line.npos;
}

/// Walks through a text a cell at a time.
struct Scanner {
  std::string_view text;
  char separator;
  size_t at = 0;
  int64_t line = 1;

  bool at_line_end() const { return at == text.size() || is_line_end(text[at]); }

  void skip_spaces() {
    while (at < text.size() && (text[at] == ' ' || (text[at] == '\t' && separator != '\t'))) ++at;
  }

  void next_line() {
    while (!at_line_end()) ++at;
    at = std::min(at + (text.substr(at).starts_with("\r\n") ? 2 : 1), text.size());
    ++line;
  }

  /// The closing quote of a cell that opens here, or npos. Two quotes in a row stand for one.
  size_t closing_quote() const {
    if (at == text.size() || text[at] != '"') return text.npos;
    size_t quote = text.find('"', at + 1);
    while (quote != text.npos && text.substr(quote).starts_with("\"\"")) {
      quote = text.find('"', quote + 2);
    }
    return quote;
  }

  std::string_view next_cell() {
    skip_spaces();
    const size_t start = at;
    const size_t quote = closing_quote();
    if (quote != text.npos) {
      line += std::count(&text[at], &text[quote], '\n');
      at = quote + 1;
    }
    while (!at_line_end() && text[at] != separator) ++at;
    const std::string_view cell = trimmed(text.substr(start, at - start));
    if (!at_line_end()) ++at;
    const bool is_quoted = quote != text.npos && cell.size() == quote + 1 - start;
    return is_quoted ? trimmed(cell.substr(1, cell.size() - 2)) : cell;
  }
};

std::string_view without_mark(std::string_view text) {
  if (text.substr(0, 4096).find('\0') != text.npos) {
    refuse("is not UTF-8 text (it may be UTF-16); save it as CSV UTF-8");
  }
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

}  // namespace

Csv::Csv(std::string_view text)
    : Csv(without_mark(text), separator_of(without_mark(text)), INT64_MAX) {}

Csv::Csv(std::string_view text, char separator, int64_t most_rows) : separator_(separator) {
  std::map<int64_t, int64_t> rows_by_width;
  for (Scanner scanner{text, separator}; scanner.at < text.size() && rows() < most_rows;
       scanner.next_line()) {
    if (is_comment(text.substr(scanner.at))) continue;
    Row row{std::ssize(cells_), 0, scanner.line};
    while (!scanner.at_line_end()) {
      cells_.push_back(scanner.next_cell());
      if (!cells_.back().empty()) row.cell_count = std::ssize(cells_) - row.first_cell;
    }
    cells_.resize(row.first_cell + row.cell_count);
    if (row.cell_count == 0) continue;
    rows_.push_back(row);
    const int64_t agreeing = ++rows_by_width[row.cell_count];
    if (agreeing >= rows_by_width[width_]) width_ = row.cell_count;
  }
}

char Csv::separator_of(std::string_view text) {
  constexpr int64_t kRowsToJudgeBy = 200;
  // A comma may be a decimal mark and a space a part of a name, so those come last.
  for (const char separator : {'\t', ';', '|', ',', ' '}) {
    const Csv trial(text, separator, kRowsToJudgeBy);
    if (trial.width() > 1) return separator;
  }
  return ',';
}

std::span<const std::string_view> Csv::cells(int64_t row) const {
  return std::span(cells_).subspan(rows_[row].first_cell, rows_[row].cell_count);
}

std::string_view Csv::cell(int64_t row, int64_t column) const {
  return column < rows_[row].cell_count ? cells(row)[column] : std::string_view();
}

}  // namespace dunnock::data
