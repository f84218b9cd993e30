#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/csv.h"
#include "data/labels.h"
#include "data/spool.h"

namespace dunnock::data {

/// The data of a CSV file, found below any title and header. It is read anew for each question.
class Table {
 public:
  explicit Table(const Blob& file);

  int64_t columns() const { return std::ssize(is_numeric_); }

  bool has_header() const { return header_.has_value(); }
  /// Empty without a header.
  std::string_view name(int64_t column) const;
  /// Its name, or else its position from 1.
  std::string title(int64_t column) const;
  /// By name in any letter case, or by position from 1.
  int64_t find(std::string_view title) const;

  /// Whether most of its cells are numbers.
  bool is_numeric(int64_t column) const { return is_numeric_[column]; }
  /// Whether it could hold classes: unlike dates its cells repeat, and unlike a remark they vary.
  bool may_hold_classes(int64_t column) const;
  /// Whether it is called "label", "class" or the like.
  bool is_named_as_label(int64_t column) const;

  /// Appends the cells of some columns as floats, row after row, and returns how many rows there
  /// are. Refuses a cell that is empty, not a number, or ambiguous, as 1,234 is unless other cells
  /// show what the comma is.
  int64_t write_numbers(const std::vector<int64_t>& columns, Spool& numbers) const;
  /// Refuses an empty cell.
  Labels labels(int64_t column) const;

 private:
  void find_numeric_columns();
  bool holds_data(const CsvReader& row) const;
  /// Visits the rows of data for as long as `visit` returns true.
  template <typename Visit>
  void for_each_row(Visit&& visit) const;
  char decimal_mark(const std::vector<int64_t>& columns) const;
  [[noreturn]] void refuse_cell(const CsvReader& row, int64_t column, std::string_view why) const;

  CsvReader first_row_;
  std::optional<CsvReader> header_;
  std::vector<bool> is_numeric_;
  std::map<std::string, int64_t> by_name_;
};

}  // namespace dunnock::data
