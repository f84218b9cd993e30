// docs/operators.md is made of the importers' tables. With DUNNOCK_WRITE_DOCS set, this rewrites
// it.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <set>

#include "core/files.h"
#include "formats/onnx/onnx_node.h"
#include "formats/tflite/tflite_node.h"
#include "tests/support/shared.h"

namespace dunnock::testing {
namespace {

/// "A, B; from `domain`: C".
std::string names_by_domain(const auto& family) {
  std::map<std::string_view, std::set<std::string_view>> domains;
  for (const auto& entry : family) {
    const std::string_view type = entry.first;
    const size_t end = type.find_last_of(". ");
    domains[end == type.npos || type[end] == ' ' ? "" : type.substr(0, end)].insert(
        type.substr(end + 1));
  }
  std::vector<std::string> parts;
  parts.reserve(domains.size());
  for (const auto& [domain, names] : domains) {
    parts.push_back(fmt::format("{}{}", domain.empty() ? "" : fmt::format("from `{}`: ", domain),
                                fmt::join(names, ", ")));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string section_of(std::string_view format, const auto& families) {
  std::string text = fmt::format("\n## {}\n\n| Kind | Operators |\n|---|---|\n", format);
  for (const auto& [title, family] : families)
    text += fmt::format("| {} | {} |\n", title, names_by_domain(family));
  return text;
}

TEST(OperatorTable, IsCurrent) {
  const std::string text =
      "# Supported operators\n\n"
      "[Models](models.md#operators) has the conditions and exceptions. This page is generated "
      "from\n"
      "the importers by `DUNNOCK_WRITE_DOCS=1 build/tests/formats_test "
      "--gtest_filter='OperatorTable.*'`.\n" +
      section_of("ONNX", onnx::importer_families()) +
      section_of("TFLite", tflite::importer_families());
  const std::filesystem::path path = source_path() / "docs/operators.md";
  if (std::getenv("DUNNOCK_WRITE_DOCS") != nullptr) write_file(path, text);
  EXPECT_EQ(read_file(path), text) << "run this test with DUNNOCK_WRITE_DOCS=1";
}

}  // namespace
}  // namespace dunnock::testing
