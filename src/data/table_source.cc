#include <algorithm>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "data/source.h"
#include "data/table.h"
#include "data/unicode.h"

namespace dunnock::data {
namespace {

std::optional<int64_t> named_label_column(const Table& table, const Preprocessing& settings) {
  if (settings.label_column) return table.find(*settings.label_column);
  for (int64_t column = 0; column < table.columns(); ++column) {
    if (table.is_named_as_label(column)) return column;
  }
  return std::nullopt;
}

std::optional<int64_t> only_column_of_classes(const Table& table) {
  std::vector<int64_t> found;
  for (int64_t column = 0; column < table.columns() && found.size() < 2; ++column) {
    if (!table.is_numeric(column) && table.may_hold_classes(column)) found.push_back(column);
  }
  return found.size() == 1 ? std::optional(found[0]) : std::nullopt;
}

/// "id", "Time (s)" or "timestamp_ms": what tells rows apart, and is no measurement.
bool names_the_row(std::string_view name) {
  constexpr std::string_view kWords[] = {"date", "datetime",  "id",     "index",
                                         "time", "timestamp", "unnamed"};
  const std::string word = lower_case(name.substr(0, name.find_first_of(" _([:")));
  return std::ranges::find(kWords, word) != std::end(kWords);
}

/// Without times and serial numbers, if the input needs none of them.
std::vector<int64_t> measured_columns(const Table& table, const std::vector<int64_t>& columns,
                                      const Feeder& feeder, const Preprocessing& settings) {
  std::vector<int64_t> measured = columns;
  std::erase_if(measured, [&](int64_t column) { return names_the_row(table.name(column)); });
  const bool needs_all = std::ssize(columns) == element_count(feeder.input().shape);
  return !needs_all && Windows::fit(feeder, std::ssize(measured), settings) ? measured : columns;
}

std::vector<int64_t> feature_columns(const Table& table, std::optional<int64_t> label,
                                     const Feeder& feeder, const Preprocessing& settings) {
  const auto is_position = [](const std::string& title) {
    return parse_integer(title).has_value();
  };
  const bool has_names = !std::ranges::all_of(settings.columns, is_position);
  std::vector<int64_t> columns;
  if (!settings.columns.empty() && (table.has_header() || !has_names)) {
    for (const std::string& title : settings.columns) columns.push_back(table.find(title));
    return columns;
  }
  for (int64_t column = 0; column < table.columns(); ++column) {
    const bool is_index = column == 0 && table.has_header() && table.name(0).empty();
    const bool is_label = column == label || table.is_named_as_label(column);
    if (table.is_numeric(column) && !is_index && !is_label) columns.push_back(column);
  }
  if (has_names && columns.size() != settings.columns.size()) {
    refuse("has no header to find the columns {} in. Give --columns by position, from 1",
           listed(settings.columns));
  }
  return measured_columns(table, columns, feeder, settings);
}

std::vector<std::string> titles_of(const Table& table, const std::vector<int64_t>& columns) {
  std::vector<std::string> titles(columns.size());
  std::ranges::transform(columns, titles.begin(), [&](int64_t at) { return table.title(at); });
  return titles;
}

/// A column may be missing from the features because its numbers are written in a strange way.
std::string remark_on_words(const Table& table, std::optional<int64_t> label) {
  std::vector<int64_t> columns;
  for (int64_t column = 0; column < table.columns(); ++column) {
    if (!table.is_numeric(column) && column != label) columns.push_back(column);
  }
  return columns.empty() ? ""
                         : ". Most cells are not numbers in " + listed(titles_of(table, columns));
}

/// Whether the titles would lead back to these columns in a file that orders them otherwise.
bool are_distinct_names(const std::vector<std::string>& titles) {
  std::set<std::string> names;
  return std::ranges::all_of(titles, [&](const std::string& title) {
    return !parse_integer(title) && names.insert(caseless(title)).second;
  });
}

/// Where each run of one label ends.
std::vector<int64_t> ends_of_runs(const Labels& labels) {
  std::vector<int64_t> ends;
  for (int64_t row = 1; row < labels.size(); ++row) {
    if (labels[row] == labels[row - 1]) continue;
    if (caseless(labels[row]) != caseless(labels[row - 1])) ends.push_back(row);
  }
  ends.push_back(labels.size());
  return ends;
}

}  // namespace

std::vector<Source> sources_of_table(const File& file, const Feeder& feeder,
                                     Preprocessing& settings, TableNumbers& numbers) {
  const Table table(file.load());
  std::optional<int64_t> label = named_label_column(table, settings);
  const std::vector<int64_t> columns = feature_columns(table, label, feeder, settings);
  const std::vector<std::string> titles = titles_of(table, columns);
  if (!Windows::fit(feeder, std::ssize(columns), settings)) {
    refuse(
        "its {} ({}) do not fit {}. Choose with --columns, name a column of classes with "
        "--label-column, or give --hop if several rows make one sample{}",
        counted(std::ssize(columns), "column of numbers", "columns of numbers"), listed(titles),
        feeder.description(), remark_on_words(table, label));
  }
  if (settings.columns.empty() && are_distinct_names(titles)) settings.columns = titles;
  feeder.check_values(DType::kFloat32);

  const Windows windows(feeder, std::ssize(columns), settings);
  const int64_t offset = numbers.spool.size() / static_cast<int64_t>(sizeof(float));
  const int64_t rows = table.write_numbers(columns, numbers.spool);
  if (!label && windows.length == 1) label = only_column_of_classes(table);
  if (!file.label.empty()) label.reset();
  const auto source_of_rows = [&](int64_t first, int64_t end) {
    Source source = Source::of(file);
    source.count = windows.count(end - first);
    source.is_recording = windows.length > 1 || !file.label.empty();
    const int64_t start = offset + first * windows.width;
    source.read = [&numbers, windows, start, &feeder](int64_t index) {
      return std::vector{feeder.from_values(windows.read(numbers.all, index, start))};
    };
    return source;
  };

  if (!label) return {source_of_rows(0, rows)};
  const Labels labels = table.labels(*label);
  std::vector<Source> sources;
  if (windows.length == 1) {
    Source& source = sources.emplace_back(source_of_rows(0, rows));
    for (int64_t i = 0; i < source.count; ++i) source.labels.add(labels[i * windows.hop]);
    return sources;
  }
  // Each run of one label is a recording of its own.
  int64_t first = 0;
  for (const int64_t end : ends_of_runs(labels)) {
    Source& source = sources.emplace_back(source_of_rows(first, end));
    source.name += fmt::format(" from row {}", first + 1);
    source.labels = Labels(labels[first]);
    first = end;
  }
  return sources;
}

}  // namespace dunnock::data
