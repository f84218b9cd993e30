#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/tensor_info.h"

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

// Texts for cells.

/// "912 bytes", "86.0 KiB" or "2.42 MiB".
std::string bytes_text(int64_t bytes);
/// "840 ns", "212 us" or "1.35 ms".
std::string duration_text(double microseconds);
/// "59.5%".
std::string percent_text(double percent);
/// "float32[1,10]".
std::string type_text(const TensorInfo& tensor);
/// Cut to about `most` bytes, with "..." in the middle.
std::string shortened(std::string_view text, size_t most);

}  // namespace dunnock::cli
