#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/units.h"

namespace dunnock::cli {

/// Text in aligned columns. Control characters in cells are escaped.
class Table {
 public:
  /// `alignments` has a '<' (left) or '>' (right) for each column. Headings are optional.
  explicit Table(std::string alignments, std::vector<std::string> headings = {});

  /// Missing cells are empty, and those past the last column are dropped.
  void add_row(std::vector<std::string> cells);
  bool is_empty() const { return rows_.size() == (has_headings_ ? 1 : 0); }
  std::string text() const;

 private:
  std::string alignments_;
  bool has_headings_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace dunnock::cli
