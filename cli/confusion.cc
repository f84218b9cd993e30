#include "cli/confusion.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/text.h"

namespace dunnock::cli {
namespace {

constexpr size_t kMostMatrixColumns = 20;
constexpr size_t kWeakestShown = 12;

/// What was predicted for the samples of one class.
struct ClassRow {
  int label = 0;
  int64_t samples = 0;
  std::map<int, int64_t> predicted;

  int64_t count(int output) const { return predicted.contains(output) ? predicted.at(output) : 0; }
  double percent_right() const {
    return 100 * static_cast<double>(count(label)) / static_cast<double>(samples);
  }
};

std::vector<ClassRow> rows_of(const Evaluation& evaluation) {
  std::vector<ClassRow> rows(evaluation.classes.size());
  for (int64_t i = 0; i < evaluation.samples(); ++i) {
    ClassRow& row = rows[evaluation.labels[i]];
    row.label = evaluation.labels[i];
    ++row.samples;
    ++row.predicted[evaluation.predictions[i]];
  }
  std::erase_if(rows, [](const ClassRow& row) { return row.samples == 0; });
  return rows;
}

Table matrix_table(const std::vector<ClassRow>& rows, const std::set<int>& columns,
                   const std::vector<std::string>& names) {
  constexpr size_t kRoomForNames = 60;
  size_t names_width = 0;
  for (const int output : columns) names_width += names[output].size() + 2;
  const bool has_room = names_width <= kRoomForNames;

  std::vector<std::string> headings = {"true \\ predicted"};
  for (const int output : columns)
    headings.push_back(has_room ? names[output] : std::to_string(output));
  headings.emplace_back("right");
  Table table("<" + std::string(columns.size() + 1, '>'), headings);
  for (const ClassRow& row : rows) {
    const std::string name = shortened(names[row.label], 24);
    std::vector<std::string> cells = {has_room ? name : fmt::format("{:>2} {}", row.label, name)};
    for (const int output : columns) {
      cells.push_back(row.count(output) == 0 ? "." : std::to_string(row.count(output)));
    }
    cells.push_back(percent_text(row.percent_right()));
    table.add_row(std::move(cells));
  }
  return table;
}

Table weakest_table(std::vector<ClassRow> rows, const std::vector<std::string>& names) {
  std::ranges::stable_sort(rows, {}, &ClassRow::percent_right);
  rows.resize(std::min(rows.size(), kWeakestShown));
  Table table("<><", {"weakest classes", "right", "taken for"});
  for (const ClassRow& row : rows) {
    std::vector<std::pair<int, int64_t>> mistakes(row.predicted.begin(), row.predicted.end());
    std::erase_if(mistakes, [&](const auto& mistake) { return mistake.first == row.label; });
    if (mistakes.empty()) break;
    std::ranges::stable_sort(mistakes, {}, [](const auto& mistake) { return -mistake.second; });
    std::vector<std::string> texts(mistakes.size());
    std::ranges::transform(mistakes, texts.begin(), [&](const auto& mistake) {
      return fmt::format("{} ({})", shortened(names[mistake.first], 32), mistake.second);
    });
    table.add_row({shortened(names[row.label], 32),
                   fmt::format("{} of {}", row.count(row.label), row.samples), listed(texts, 2)});
  }
  return table;
}

}  // namespace

void report_confusion(const Evaluation& evaluation, Report& report) {
  const std::vector<ClassRow> rows = rows_of(evaluation);
  std::set<int> columns;
  Json cells;
  for (const ClassRow& row : rows) {
    columns.insert(row.label);
    for (const auto& [output, count] : row.predicted) {
      columns.insert(output);
      cells.push_back(Json::Object{{"label", row.label}, {"predicted", output}, {"count", count}});
    }
  }
  report.json["classes"] = evaluation.classes;
  report.json["confusion"] = std::move(cells);
  if (columns.size() <= kMostMatrixColumns) {
    return report.table(matrix_table(rows, columns, evaluation.classes));
  }
  report.table(weakest_table(rows, evaluation.classes));
  const auto is_flawless = [](const ClassRow& row) { return row.count(row.label) == row.samples; };
  report.line("{} of {} classes have no mistake. --json has the whole confusion matrix.",
              with_commas(std::ranges::count_if(rows, is_flawless)), with_commas(std::ssize(rows)));
}

}  // namespace dunnock::cli
