#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/csv.h"

namespace dunnock::data {

/// The data of a CSV text, found below any title and header. It refers to the text.
class Table {
 public:
  explicit Table(std::string_view text);

  int64_t rows() const { return csv_.rows() - first_row_; }
  int64_t columns() const { return csv_.width(); }

  bool has_header() const { return header_row_.has_value(); }
  /// Empty without a header.
  std::string_view name(int64_t column) const;
  /// Its name, or else its position from 1.
  std::string title(int64_t column) const;
  /// By name in any letter case, or by position from 1.
  int64_t find(std::string_view title) const;

  /// Whether most of its cells are numbers.
  bool is_numeric(int64_t column) const { return is_numeric_[column]; }
  /// How many different values it has, or 0 if a cell is empty.
  int64_t count_distinct(int64_t column) const;
  /// Whether it is called "label", "class" or the like.
  bool is_named_as_label(int64_t column) const;

  /// The cells of some columns, row after row. Refuses one that is empty, not a number, or
  /// ambiguous, as 1,234 is unless other cells show what the comma is.
  std::vector<float> numbers(const std::vector<int64_t>& columns) const;
  /// Refuses an empty cell.
  std::vector<std::string> texts(int64_t column) const;

 private:
  bool holds_data(int64_t row) const;
  char decimal_mark(const std::vector<int64_t>& columns) const;
  [[noreturn]] void refuse_cell(int64_t row, int64_t column, std::string_view why) const;

  Csv csv_;
  std::vector<bool> is_numeric_;
  std::optional<int64_t> header_row_;
  int64_t first_row_ = 0;
};

}  // namespace dunnock::data
