#include "data/csv.h"

#include <algorithm>
#include <map>

#include "core/text.h"
#include "data/unicode.h"

namespace dunnock::data {
namespace {

/// A spreadsheet's #N/A or #DIV/0! is not one.
bool is_comment(std::string_view line) {
  if (!line.starts_with('#')) return false;
  const size_t end = line.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ", 1);
  return end == 1 || end == line.npos || std::string_view("/!?").find(line[end]) == line.npos;
}

}  // namespace

CsvReader::CsvReader(const Blob& file) : file_(utf8_text(file)), text_(file_.bytes) {
  constexpr int64_t kRowsToJudgeBy = 200;
  // A comma may be a decimal mark and a space a part of a name, so those come last.
  for (const char separator : {'\t', ';', '|', ',', ' '}) {
    separator_ = separator;
    if (usual_width(kRowsToJudgeBy) > 1) return;
  }
  separator_ = ',';
}

int64_t CsvReader::usual_width(int64_t rows) const {
  std::map<int64_t, int64_t> rows_by_width;
  int64_t usual = 0;
  for (CsvReader row = *this; rows-- > 0 && row.next();) {
    const int64_t agreeing = ++rows_by_width[row.width()];
    if (agreeing >= rows_by_width[usual]) usual = row.width();
  }
  return usual;
}

bool CsvReader::next() {
  constexpr size_t kBytesBetweenMarks = 1 << 20;
  for (cells_.clear(); cells_.empty() && at_ < text_.size(); next_line()) {
    if (is_comment(text_.substr(at_))) continue;
    row_line_ = line_;
    while (!at_line_end()) cells_.push_back(next_cell());
    while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
  }
  if (at_ - marked_ >= kBytesBetweenMarks) {
    file_.mark_read(text_.substr(marked_, at_ - marked_));
    marked_ = at_;
  }
  return !cells_.empty();
}

bool CsvReader::at_line_end() const {
  return at_ == text_.size() || text_[at_] == '\n' || text_[at_] == '\r';
}

void CsvReader::next_line() {
  while (!at_line_end()) ++at_;
  at_ = std::min(at_ + (text_.substr(at_).starts_with("\r\n") ? 2 : 1), text_.size());
  ++line_;
}

/// The closing quote of a cell that opens here, or npos. Two quotes in a row stand for one.
size_t CsvReader::closing_quote() const {
  if (at_ == text_.size() || text_[at_] != '"') return text_.npos;
  size_t quote = text_.find('"', at_ + 1);
  while (quote != text_.npos && text_.substr(quote).starts_with("\"\"")) {
    quote = text_.find('"', quote + 2);
  }
  return quote;
}

std::string_view CsvReader::next_cell() {
  const auto is_space = [&](char letter) {
    return letter == ' ' || (letter == '\t' && separator_ != '\t');
  };
  while (at_ < text_.size() && is_space(text_[at_])) ++at_;
  const size_t start = at_;
  const size_t quote = closing_quote();
  if (quote != text_.npos) {
    line_ += std::count(&text_[at_], &text_[quote], '\n');
    at_ = quote + 1;
  }
  const auto ends_cell = [separator = separator_](char letter) {
    return letter == separator || letter == '\n' || letter == '\r';
  };
  at_ = std::find_if(text_.begin() + at_, text_.end(), ends_cell) - text_.begin();
  std::string_view cell = text_.substr(start, at_ - start);
  while (cell.ends_with(' ') || cell.ends_with('\t')) cell.remove_suffix(1);
  if (!at_line_end()) ++at_;
  const bool is_quoted = quote != text_.npos && cell.size() == quote + 1 - start;
  return is_quoted ? trimmed(cell.substr(1, cell.size() - 2)) : cell;
}

}  // namespace dunnock::data
