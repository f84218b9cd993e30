#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "formats/builder.h"

namespace dunnock {

/// A node of the file as its importer sees it. Each format adds its attributes to this.
class SourceNode {
 public:
  /// An omitted input is empty.
  using Inputs = std::vector<std::optional<ValueId>>;

  SourceNode(Builder& builder, Inputs inputs) : builder(builder), inputs_(std::move(inputs)) {}

  size_t input_count() const { return inputs_.size(); }
  std::optional<ValueId> optional(size_t index) const;
  bool has(size_t index) const { return optional(index).has_value(); }

  // These refuse an input that is omitted, or is not of the kind asked for.

  ValueId input(size_t index) const;
  std::vector<ValueId> inputs() const;
  Shape shape(size_t index) const { return builder.shape(input(index)); }
  ValueId constant(size_t index) const;
  const Tensor& tensor(size_t index) const { return *builder[constant(index)].constant; }
  std::vector<int64_t> integers(size_t index) const;
  /// A constant with one integer.
  int64_t integer(size_t index) const;
  /// An input of bools.
  ValueId condition(size_t index) const;
  /// The real value of a constant with one element.
  double number(size_t index) const;

  void replace_input(size_t index, ValueId id) { inputs_.at(index) = id; }

  /// For an importer with several results. Returns the first and keeps the rest.
  ValueId results(std::vector<ValueId> values);
  /// All results, given the one that the importer returned.
  std::vector<ValueId> all_results(ValueId first) const;

  Builder& builder;

 private:
  Inputs inputs_;
  std::vector<ValueId> results_;
};

/// From the name of an operator to the function that imports it and returns its first result.
template <typename Source>
class ImporterTable {
 public:
  using Importer = std::function<ValueId(Source&)>;
  using Family = std::vector<std::pair<std::string_view, Importer>>;

  /// Families by their titles in docs/operators.md.
  using Families = std::vector<std::pair<std::string_view, Family>>;

  /// The first importer of a name counts.
  explicit ImporterTable(const Families& families) {
    for (const auto& [title, family] : families) importers_.insert(family.begin(), family.end());
  }

  /// Null if the operator is not supported.
  Importer find(std::string_view type) const {
    const auto found = importers_.find(type);
    return found == importers_.end() ? nullptr : found->second;
  }

 private:
  std::map<std::string_view, Importer> importers_;
};

}  // namespace dunnock
