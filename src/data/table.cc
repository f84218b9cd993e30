#include "data/table.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <set>

#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "data/unicode.h"

namespace dunnock::data {
namespace {

constexpr std::string_view kDigits = "0123456789";
/// The rows that show how a table is laid out.
constexpr int64_t kHeadRows = 400;

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != text.npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
}

/// Takes the thousands separators out of a number's whole part, if they stand where they should.
std::string without_groups(std::string number, char separator) {
  const size_t first_digit = number.find_first_of(kDigits);
  size_t at = number.find_first_not_of(kDigits, first_digit);
  if (at == number.npos || first_digit > 1 || at - first_digit > 3 || number[first_digit] == '0' ||
      (first_digit == 1 && number[0] != '-' && number[0] != '+')) {
    return number;
  }
  const auto digits_from = [&](size_t start) {
    return std::min(number.find_first_not_of(kDigits, start), number.size()) - start;
  };
  for (; at < number.size() && number[at] == separator && digits_from(at + 1) == 3; at += 3) {
    number.erase(at, 1);
  }
  return number;
}

/// A number as a spreadsheet may write it, with `mark` before its decimals.
std::optional<float> number_in(std::string_view cell, char mark) {
  constexpr size_t kLongest = 64;
  if (mark == '.') {
    if (const std::optional<float> plain = parse_float(cell)) return plain;
  }
  if (cell.size() > kLongest) return std::nullopt;
  std::string number(cell);
  replace_all(number, "\u2212", "-");
  for (const std::string_view space : {"\u00a0", "\u202f", "'"}) replace_all(number, space, " ");
  number = without_groups(without_groups(number, ' '), mark == '.' ? ',' : '.');
  if (mark == ',' && number.find('.') != number.npos) return std::nullopt;
  if (mark == ',') std::ranges::replace(number, ',', '.');
  return parse_float(number);
}

bool is_number(std::string_view cell) { return number_in(cell, '.') || number_in(cell, ','); }

bool is_label_word(std::string_view cell) {
  constexpr std::string_view kWords[] = {"label", "labels", "class", "target", "category"};
  return std::ranges::find(kWords, lower_case(cell)) != std::end(kWords);
}

/// Spreadsheets and pandas turn the class 2 into 2.0.
std::string label_in(std::string_view cell) {
  std::string text(cell);
  replace_all(text, "\"\"", "\"");
  const size_t mark = text.find_first_of(".,");
  const bool has_only_zeros =
      mark != text.npos && text.find_first_not_of('0', mark + 1) == text.npos;
  if (has_only_zeros && parse_integer(text.substr(0, mark))) text.resize(mark);
  return text;
}

}  // namespace

template <typename Visit>
void Table::for_each_row(Visit&& visit) const {
  CsvReader row = first_row_;
  do {
    if (row.width() > (header_ ? header_->width() : columns())) {
      refuse("line {} has {} cells, but most rows have {}", row.line(), row.width(), columns());
    }
  } while (visit(row) && row.next());
}

Table::Table(const Blob& file) : first_row_(file), is_numeric_(first_row_.usual_width(kHeadRows)) {
  find_numeric_columns();
  while (first_row_.next() && !holds_data(first_row_)) {
    // A title fills few cells, and a row of units comes after the names.
    const int64_t named = first_row_.width() - std::ranges::count(first_row_.cells(), "");
    const bool is_full = first_row_.width() >= columns() && named >= columns() - 1;
    if (is_full && !header_) header_ = first_row_;
  }
  if (first_row_.width() == 0) refuse("has no rows of numbers");
  for (int64_t column = 0; column < columns(); ++column) {
    by_name_.emplace(caseless(name(column)), column);
  }
  // A row that is too wide says more than the misfit that it may cause.
  for_each_row([left = kHeadRows](const CsvReader&) mutable { return --left > 0; });
}

void Table::find_numeric_columns() {
  // The last rows are the surest to be data. An even vote may be one row of it under a header.
  constexpr size_t kVoters = 50;
  std::deque<std::vector<std::string_view>> voters;
  CsvReader row = first_row_;
  for (int64_t seen = 0; seen < kHeadRows && row.next(); ++seen) {
    if (2 * row.width() > columns()) voters.emplace_back(row.cells().begin(), row.cells().end());
    if (voters.size() > kVoters) voters.pop_front();
  }
  for (int64_t column = 0; column < columns(); ++column) {
    int64_t numbers = 0;
    int64_t words = 0;
    for (const std::vector<std::string_view>& cells : voters) {
      if (column >= std::ssize(cells) || cells[column].empty()) continue;
      ++(is_number(cells[column]) ? numbers : words);
    }
    is_numeric_[column] = numbers > 0 && numbers >= words;
  }
}

bool Table::holds_data(const CsvReader& row) const {
  // pandas calls unnamed columns 0, 1, 2..., and leaves the name of its index empty.
  const bool has_numbered_names = row.cell(0).empty() && row.cell(1) == "0";
  if (has_numbered_names || std::ranges::any_of(row.cells(), is_label_word)) return false;
  int64_t numbers = 0;
  for (int64_t column = 0; column < std::min(columns(), row.width()); ++column) {
    if (is_numeric(column) && is_number(row.cell(column))) ++numbers;
  }
  // A full row with any number in it is data with gaps, to be refused and not passed over.
  if (numbers == 0 || row.width() >= columns()) return numbers > 0;
  return 2 * numbers > std::ranges::count(is_numeric_, true);
}

std::string_view Table::name(int64_t column) const {
  return header_ ? header_->cell(column) : std::string_view();
}

std::string Table::title(int64_t column) const {
  return name(column).empty() ? std::to_string(column + 1) : std::string(name(column));
}

int64_t Table::find(std::string_view title) const {
  if (const auto found = by_name_.find(caseless(title)); found != by_name_.end()) {
    return found->second;
  }
  const int64_t position = parse_integer(title).value_or(0);
  if (position >= 1 && position <= columns()) return position - 1;
  std::vector<std::string> titles;
  for (int64_t column = 0; column < columns(); ++column) titles.push_back(this->title(column));
  refuse("has no column '{}'; its columns are {}. Choose with --columns and --label-column", title,
         listed(titles));
}

bool Table::may_hold_classes(int64_t column) const {
  constexpr size_t kMostClasses = 1 << 16;
  std::set<std::string> seen;
  bool repeats = false;
  const auto is_possible = [&] { return !seen.contains("") && seen.size() <= kMostClasses; };
  for_each_row([&](const CsvReader& row) {
    repeats |= !seen.insert(caseless(row.cell(column))).second;
    return is_possible();
  });
  return is_possible() && seen.size() > 1 && repeats;
}

bool Table::is_named_as_label(int64_t column) const { return is_label_word(name(column)); }

char Table::decimal_mark(const std::vector<int64_t>& columns) const {
  std::optional<char> mark;
  std::optional<std::pair<CsvReader, int64_t>> doubtful;
  for_each_row([&](const CsvReader& row) {
    for (const int64_t column : columns) {
      const std::string_view cell = row.cell(column);
      if (std::ranges::none_of(cell, [](char c) { return c == '.' || c == ','; })) continue;
      const bool fits_point = number_in(cell, '.').has_value();
      if (fits_point != number_in(cell, ',').has_value()) {
        mark = fits_point ? '.' : ',';
        return false;
      }
      // Only where semicolons part the cells is a point as likely to group thousands.
      const bool may_group = cell.find(',') != cell.npos || row.separator() == ';';
      if (fits_point && may_group && !doubtful) doubtful.emplace(row, column);
    }
    return true;
  });
  if (mark || !doubtful) return mark.value_or('.');
  refuse_cell(doubtful->first, doubtful->second,
              "may have decimals or thousands; save it with commas between cells and no grouping");
}

void Table::refuse_cell(const CsvReader& row, int64_t column, std::string_view why) const {
  const std::string_view cell = row.cell(column).substr(0, 40);
  const std::string place = fmt::format("line {}, column {}", row.line(), title(column));
  if (cell.empty()) refuse("{}: the cell is empty; fill it in or delete the row", place);
  refuse("{}: '{}' {}", place, cell, why);
}

int64_t Table::write_numbers(const std::vector<int64_t>& columns, Spool& numbers) const {
  const char mark = decimal_mark(columns);
  int64_t rows = 0;
  std::vector<float> values;
  for_each_row([&](const CsvReader& row) {
    values.clear();
    for (const int64_t column : columns) {
      const std::optional<float> number = number_in(row.cell(column), mark);
      if (!number && is_number(row.cell(column))) {
        refuse_cell(row, column, "has another decimal mark than the cells before it");
      }
      if (!number || !std::isfinite(*number)) refuse_cell(row, column, "is not a finite number");
      values.push_back(*number);
    }
    numbers.append(as_chars(std::as_bytes(std::span(values))));
    ++rows;
    return true;
  });
  return rows;
}

Labels Table::labels(int64_t column) const {
  Labels labels;
  for_each_row([&](const CsvReader& row) {
    if (row.cell(column).empty()) refuse_cell(row, column, "");
    labels.add(label_in(row.cell(column)));
    return true;
  });
  return labels;
}

}  // namespace dunnock::data
