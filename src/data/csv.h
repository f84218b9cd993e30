#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/blob.h"

namespace dunnock::data {

/// Reads a delimited text a row at a time, past empty rows and comments. A copy keeps its place.
class CsvReader {
 public:
  /// Stands before the first row. Cells are parted by commas, semicolons, tabs, bars or spaces,
  /// whichever most rows agree on.
  explicit CsvReader(const Blob& file);

  /// Moves to the next row, if there is one.
  bool next();

  /// Trimmed, without their quotes, and without empty cells at the end.
  std::span<const std::string_view> cells() const { return cells_; }
  int64_t width() const { return std::ssize(cells_); }
  /// Empty past the end of the row.
  std::string_view cell(int64_t column) const { return column < width() ? cells_[column] : ""; }
  /// From 1, for messages.
  int64_t line() const { return row_line_; }
  char separator() const { return separator_; }

  /// The commonest width of the next `rows` rows.
  int64_t usual_width(int64_t rows) const;

 private:
  bool at_line_end() const;
  void next_line();
  size_t closing_quote() const;
  std::string_view next_cell();

  Blob file_;
  std::string_view text_;
  char separator_ = ',';
  size_t at_ = 0;
  size_t marked_ = 0;
  int64_t line_ = 1;
  int64_t row_line_ = 0;
  std::vector<std::string_view> cells_;
};

}  // namespace dunnock::data
