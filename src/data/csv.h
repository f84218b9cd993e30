#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace dunnock::data {

/// The rows of a delimited text, without empty rows and comments. It refers to the text.
class Csv {
 public:
  /// Cells are parted by commas, semicolons, tabs, bars or spaces, whichever most rows agree on.
  explicit Csv(std::string_view text);

  int64_t rows() const { return std::ssize(rows_); }
  /// Trimmed, without their quotes, and without empty cells at the end.
  std::span<const std::string_view> cells(int64_t row) const;
  /// Empty past the end of the row.
  std::string_view cell(int64_t row, int64_t column) const;
  /// From 1, for messages.
  int64_t line(int64_t row) const { return rows_[row].line; }

  char separator() const { return separator_; }
  /// The commonest count of cells in a row.
  int64_t width() const { return width_; }

 private:
  struct Row {
    int64_t first_cell;
    int64_t cell_count;
    int64_t line;
  };

  Csv(std::string_view text, char separator, int64_t most_rows);
  static char separator_of(std::string_view text);

  char separator_;
  int64_t width_ = 0;
  std::vector<std::string_view> cells_;
  std::vector<Row> rows_;
};

}  // namespace dunnock::data
