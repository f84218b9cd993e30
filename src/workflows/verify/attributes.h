// The names under which test vectors hold an operator's attributes and operands.
#pragma once

#include <fmt/core.h>

#include <string>

#include "graph/graph.h"
#include "passes/traits.h"

namespace dunnock {

/// Calls visit(name, field...) for each attribute. The fields are numbers, or one vector of them.
template <typename Visit>
void visit_attributes(Node& node, Visit&& visit) {
  const auto visit_window = [&](Window& window) {
    visit("window", window.y.size, window.x.size);
    visit("stride", window.y.stride, window.x.stride);
    visit("dilation", window.y.dilation, window.x.dilation);
    visit("padding", window.y.pad_before, window.x.pad_before, window.y.pad_after,
          window.x.pad_after);
  };
  if (auto* conv = node.as<Conv>()) {
    visit_window(conv->window);
    visit("groups", conv->groups);
  } else if (auto* pool = node.as<Pool>()) {
    visit_window(pool->window);
  } else if (auto* unary = node.as<Unary>(); unary != nullptr && !unary->describe().empty()) {
    visit("alpha", unary->alpha);
    if (unary->function == Unary::kHardSigmoid) visit("beta", unary->beta);
  } else if (auto* reduce = node.as<Reduce>()) {
    visit("axes", reduce->axes);
  } else if (auto* softmax = node.as<Softmax>()) {
    visit("axis", softmax->axis);
  } else if (auto* reshape = node.as<Reshape>()) {
    visit("shape", reshape->shape);
  } else if (auto* transpose = node.as<Transpose>()) {
    visit("permutation", transpose->permutation);
  } else if (auto* slice = node.as<Slice>()) {
    visit("axis", slice->axis);
    visit("start", slice->start);
    visit("count", slice->count);
    visit("step", slice->step);
  } else if (auto* gather = node.as<Gather>()) {
    visit("axis", gather->axis);
    visit("indices", gather->indices);
  } else if (auto* lookup = node.as<Lookup>()) {
    visit("axis", lookup->table_axis);
  } else if (auto* top = node.as<TopIndices>()) {
    visit("axis", top->axis);
    visit("count", top->count);
  } else if (auto* concat = node.as<Concat>()) {
    visit("axis", concat->axis);
  } else if (auto* pad = node.as<Pad>()) {
    visit("before", pad->before);
    visit("after", pad->after);
    visit("value", pad->value);
  }
  visit("clamp", node.clamp.min, node.clamp.max);
}

inline std::string operand_name(const Node& node, size_t input) {
  if (has_weights(node) && input > 0) return input == 1 ? "weights" : "bias";
  return fmt::format("input{}", input);
}

}  // namespace dunnock
