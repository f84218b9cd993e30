#include "data/table.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/error.h"
#include "core/text.h"

namespace dunnock::data {
namespace {

constexpr std::string_view kDigits = "0123456789";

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

}  // namespace

Table::Table(std::string_view text) : csv_(text), is_numeric_(csv_.width()) {
  // The last rows are the surest to be data. An even vote may be one row of it under a header.
  constexpr int64_t kRowsToJudgeBy = 50;
  const int64_t first_judged = std::max<int64_t>(csv_.rows() - kRowsToJudgeBy, 0);
  for (int64_t column = 0; column < columns(); ++column) {
    int64_t numbers = 0;
    int64_t words = 0;
    for (int64_t row = first_judged; row < csv_.rows(); ++row) {
      const std::string_view cell = csv_.cell(row, column);
      if (cell.empty() || 2 * std::ssize(csv_.cells(row)) <= columns()) continue;
      ++(is_number(cell) ? numbers : words);
    }
    is_numeric_[column] = numbers > 0 && numbers >= words;
  }

  for (; first_row_ < csv_.rows() && !holds_data(first_row_); ++first_row_) {
    // A title fills few cells, and a row of units comes after the names.
    const int64_t named =
        std::ssize(csv_.cells(first_row_)) - std::ranges::count(csv_.cells(first_row_), "");
    const bool is_full = std::ssize(csv_.cells(first_row_)) >= columns() && named >= columns() - 1;
    if (is_full && !header_row_) header_row_ = first_row_;
  }
  if (rows() == 0) refuse("has no rows of numbers");
  for (int64_t row = first_row_; row < csv_.rows(); ++row) {
    const int64_t width = std::ssize(csv_.cells(row));
    const int64_t named = header_row_ ? std::ssize(csv_.cells(*header_row_)) : columns();
    if (width > named) {
      refuse("line {} has {} cells, but most rows have {}", csv_.line(row), width, columns());
    }
  }
}

bool Table::holds_data(int64_t row) const {
  // pandas calls unnamed columns 0, 1, 2..., and leaves the name of its index empty.
  const bool has_numbered_names = csv_.cell(row, 0).empty() && csv_.cell(row, 1) == "0";
  if (has_numbered_names || std::ranges::any_of(csv_.cells(row), is_label_word)) return false;
  int64_t balance = 0;
  for (int64_t column = 0; column < columns(); ++column) {
    if (is_numeric(column)) balance += is_number(csv_.cell(row, column)) ? 1 : -1;
  }
  // A full row with any number in it is data with gaps, to be refused and not passed over.
  const int64_t numeric = std::ranges::count(is_numeric_, true);
  return std::ssize(csv_.cells(row)) >= columns() ? balance > -numeric : balance > 0;
}

std::string_view Table::name(int64_t column) const {
  return header_row_ ? csv_.cell(*header_row_, column) : std::string_view();
}

std::string Table::title(int64_t column) const {
  return name(column).empty() ? std::to_string(column + 1) : std::string(name(column));
}

int64_t Table::find(std::string_view title) const {
  std::vector<std::string> titles;
  for (int64_t column = 0; column < columns(); ++column) {
    if (name(column).size() == title.size() && lower_case(name(column)) == lower_case(title)) {
      return column;
    }
  }
  const int64_t position = parse_integer(title).value_or(0);
  if (position >= 1 && position <= columns()) return position - 1;
  for (int64_t column = 0; column < columns(); ++column) titles.push_back(this->title(column));
  refuse("has no column '{}'; its columns are {}. Choose with --columns and --label-column", title,
         listed(titles));
}

int64_t Table::count_distinct(int64_t column) const {
  std::set<std::string_view> seen;
  for (int64_t row = first_row_; row < csv_.rows(); ++row) seen.insert(csv_.cell(row, column));
  return seen.contains("") ? 0 : std::ssize(seen);
}

bool Table::is_named_as_label(int64_t column) const { return is_label_word(name(column)); }

char Table::decimal_mark(const std::vector<int64_t>& columns) const {
  std::optional<std::pair<int64_t, int64_t>> doubtful;
  for (int64_t row = first_row_; row < csv_.rows(); ++row) {
    for (const int64_t column : columns) {
      const std::string_view cell = csv_.cell(row, column);
      if (cell.find_first_of(".,") == cell.npos) continue;
      const bool fits_point = number_in(cell, '.').has_value();
      const bool fits_comma = number_in(cell, ',').has_value();
      if (fits_point != fits_comma) return fits_point ? '.' : ',';
      // Only where semicolons part the cells is a point as likely to group thousands.
      const bool has_comma = cell.find(',') != cell.npos;
      if (fits_point && !doubtful && (has_comma || csv_.separator() == ';'))
        doubtful = {row, column};
    }
  }
  if (!doubtful) return '.';
  refuse_cell(doubtful->first, doubtful->second,
              "may have decimals or thousands; save it with commas between cells and no grouping");
}

void Table::refuse_cell(int64_t row, int64_t column, std::string_view why) const {
  const std::string_view cell = csv_.cell(row, column).substr(0, 40);
  const std::string place = fmt::format("line {}, column {}", csv_.line(row), title(column));
  if (cell.empty()) refuse("{}: the cell is empty; fill it in or delete the row", place);
  refuse("{}: '{}' {}", place, cell, why);
}

std::vector<float> Table::numbers(const std::vector<int64_t>& columns) const {
  const char mark = decimal_mark(columns);
  std::vector<float> numbers;
  for (int64_t row = first_row_; row < csv_.rows(); ++row) {
    for (const int64_t column : columns) {
      const std::optional<float> number = number_in(csv_.cell(row, column), mark);
      if (!number && is_number(csv_.cell(row, column))) {
        refuse_cell(row, column, "has another decimal mark than the cells before it");
      }
      if (!number || !std::isfinite(*number)) refuse_cell(row, column, "is not a finite number");
      numbers.push_back(*number);
    }
  }
  return numbers;
}

std::vector<std::string> Table::texts(int64_t column) const {
  std::vector<std::string> texts;
  for (int64_t row = first_row_; row < csv_.rows(); ++row) {
    std::string& text = texts.emplace_back(csv_.cell(row, column));
    if (text.empty()) refuse_cell(row, column, "");
    replace_all(text, "\"\"", "\"");
    // Spreadsheets and pandas turn the class 2 into 2.0.
    const size_t mark = text.find_first_of(".,");
    const bool has_only_zeros =
        mark != text.npos && text.find_first_not_of('0', mark + 1) == text.npos;
    if (has_only_zeros && parse_integer(text.substr(0, mark))) text.resize(mark);
  }
  return texts;
}

}  // namespace dunnock::data
