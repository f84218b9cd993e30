#include <algorithm>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "data/source.h"
#include "data/table.h"

namespace dunnock::data {
namespace {

std::optional<int64_t> named_label_column(const Table& table, const Preprocessing& settings) {
  if (settings.label_column) return table.find(*settings.label_column);
  for (int64_t column = 0; column < table.columns(); ++column) {
    if (table.is_named_as_label(column)) return column;
  }
  return std::nullopt;
}

/// The only column of words that could be classes: unlike dates they repeat, and unlike a remark
/// they vary.
std::optional<int64_t> only_column_of_classes(const Table& table) {
  std::vector<int64_t> found;
  for (int64_t column = 0; column < table.columns(); ++column) {
    const int64_t values = table.is_numeric(column) ? 0 : table.count_distinct(column);
    if (values > 1 && values < table.rows()) found.push_back(column);
  }
  return found.size() == 1 ? std::optional(found[0]) : std::nullopt;
}

std::vector<int64_t> feature_columns(const Table& table, std::optional<int64_t> label,
                                     const Preprocessing& settings) {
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
  return columns;
}

std::vector<std::string> titles_of(const Table& table, const std::vector<int64_t>& columns) {
  std::vector<std::string> titles(columns.size());
  std::ranges::transform(columns, titles.begin(), [&](int64_t at) { return table.title(at); });
  return titles;
}

/// Whether the titles would lead back to these columns in a file that orders them otherwise.
bool are_distinct_names(const std::vector<std::string>& titles) {
  std::set<std::string> names;
  return std::ranges::all_of(titles, [&](const std::string& title) {
    return !parse_integer(title) && names.insert(lower_case(title)).second;
  });
}

}  // namespace

std::vector<Source> sources_of_table(const File& file, const Feeder& feeder,
                                     Preprocessing& settings) {
  const Blob text = file.load();
  const Table table(text.bytes);
  std::optional<int64_t> label = named_label_column(table, settings);
  const std::vector<int64_t> columns = feature_columns(table, label, settings);
  const std::vector<std::string> titles = titles_of(table, columns);
  if (!Windows::fit(feeder, std::ssize(columns), settings)) {
    refuse(
        "its {} ({}) do not fit {}. Choose with --columns, name a column of classes with "
        "--label-column, or give --hop if several rows make one sample",
        counted(std::ssize(columns), "column of numbers", "columns of numbers"), listed(titles),
        feeder.description());
  }
  if (settings.columns.empty() && are_distinct_names(titles)) settings.columns = titles;
  feeder.check_values(DType::kFloat32);

  const Windows windows(feeder, std::ssize(columns), settings);
  const Array rows =
      Array::from_tensor(Tensor({table.rows(), std::ssize(columns)}, table.numbers(columns)));
  if (!label && windows.length == 1) label = only_column_of_classes(table);
  if (!file.label.empty()) label.reset();
  const std::vector<std::string> labels = label ? table.texts(*label) : std::vector<std::string>();
  const auto source_of_rows = [&](int64_t first, int64_t end) {
    Source source = Source::of(file);
    source.count = windows.count(end - first);
    source.is_recording = windows.length > 1 || !file.label.empty();
    source.read = [rows, windows, first, &feeder](int64_t index) {
      return std::vector{feeder.from_values(windows.read(rows, index, first))};
    };
    return source;
  };

  if (!label) return {source_of_rows(0, table.rows())};
  std::vector<Source> sources;
  if (windows.length == 1) {
    Source& source = sources.emplace_back(source_of_rows(0, table.rows()));
    for (int64_t i = 0; i < source.count; ++i) source.labels.push_back(labels[i * windows.hop]);
    return sources;
  }
  // Each run of one label is a recording of its own.
  for (int64_t first = 0, end = 0; first < table.rows(); first = end) {
    while (end < table.rows() && labels[end] == labels[first]) ++end;
    Source& source = sources.emplace_back(source_of_rows(first, end));
    source.name += fmt::format(" from row {}", first + 1);
    source.labels = {labels[first]};
  }
  return sources;
}

}  // namespace dunnock::data
