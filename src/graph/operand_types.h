// The roles and types of what goes into an operator and comes out, where they are not all numbers.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace dunnock {

/// Whether an input holds conditions or indices, and not the values that the operator works on.
inline bool is_choice(const Op& op, size_t input) {
  if (std::holds_alternative<Select>(op)) return input == 0;
  return input == 1 && (std::holds_alternative<Lookup>(op) || std::holds_alternative<Scatter>(op));
}

/// The other inputs.
inline std::vector<ValueId> data_inputs(const Op& op, const std::vector<ValueId>& inputs) {
  std::vector<ValueId> data;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_choice(op, i)) data.push_back(inputs[i]);
  }
  return data;
}

/// The type that the operator gives whatever its data is, if there is one.
inline std::optional<DType> type_of_result(const Op& op) {
  const auto is_predicate = [](const auto* function) {
    return function != nullptr && function->facts().kind == FunctionFacts::kPredicate;
  };
  if (is_predicate(std::get_if<Unary>(&op)) || is_predicate(std::get_if<Binary>(&op)))
    return DType::kBool;
  return std::holds_alternative<TopIndices>(op) ? std::optional(DType::kInt64) : std::nullopt;
}

}  // namespace dunnock
