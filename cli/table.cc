#include "cli/table.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"

namespace dunnock::cli {
namespace {

/// The columns that the text takes on a terminal, found by how much fmt pads it.
size_t display_width(std::string_view text) {
  const size_t ample = 2 * text.size() + 1;
  return ample - (fmt::formatted_size("{:<{}}", text, ample) - text.size());
}

}  // namespace

Table::Table(std::string alignments, std::vector<std::string> headings)
    : alignments_(std::move(alignments)), has_headings_(!headings.empty()) {
  if (has_headings_) add_row(std::move(headings));
}

void Table::add_row(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = escaped(cell);
  cells.resize(alignments_.size());
  rows_.push_back(std::move(cells));
}

std::string Table::text() const {
  std::vector<size_t> widths(alignments_.size());
  for (const std::vector<std::string>& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], display_width(row[i]));
  }
  std::string text;
  const auto add_line = [&](const std::vector<std::string>& row) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - display_width(row[i]), ' ');
      line += (alignments_[i] == '>' ? padding + row[i] : row[i] + padding) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  };
  std::vector<std::string> rule(widths.size());
  std::ranges::transform(widths, rule.begin(),
                         [](size_t width) { return std::string(width, '-'); });
  for (size_t i = 0; i < rows_.size(); ++i) {
    add_line(rows_[i]);
    if (i == 0 && has_headings_) add_line(rule);
  }
  return text;
}

}  // namespace dunnock::cli
