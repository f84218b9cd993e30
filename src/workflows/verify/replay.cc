#include "workflows/verify/replay.h"

#include <algorithm>
#include <set>

#include "graph/reference.h"
#include "workflows/verify/findings.h"

namespace dunnock {

Replay::Replay(const Graph& graph, const std::vector<Tensor>& reference, std::vector<Tensor> traced)
    : graph_(graph),
      uses_(graph),
      reference_(reference),
      traced_(std::move(traced)),
      evaluated_(graph.values.size()) {
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    values_.push_back(graph[id].is_constant() ? graph[id].constant.get() : &reference[id]);
  }
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const ValueId output = graph.nodes[index].output;
    const Tensor& expected = expected_of(graph.nodes[index]);
    const Tensor& value = is_traced(output) ? traced_[output] : expected;
    if (value != reference[output]) values_[output] = &value;
    if (!is_traced(output)) continue;
    const std::vector<int> nodes = nodes_behind(index);
    steps_.push_back({nodes, expected, value, judge(nodes, expected, value)});
  }
}

const Tensor& Replay::expected_of(const Node& node) {
  std::vector<const Tensor*> inputs;
  bool has_departed = false;
  for (const ValueId id : node.inputs) {
    inputs.push_back(values_[id]);
    has_departed |= !graph_[id].is_constant() && values_[id] != &reference_[id];
  }
  if (!has_departed) return reference_[node.output];
  return evaluated_[node.output] = evaluate(graph_, node, inputs);
}

std::vector<int> Replay::nodes_behind(int node) const {
  std::set<int> found = {node};
  for (std::vector<int> waiting = {node}; !waiting.empty();) {
    const Node& reader = graph_.nodes[waiting.back()];
    waiting.pop_back();
    for (const ValueId id : reader.inputs) {
      const int writer = uses_.writer[id];
      if (writer != Uses::kNone && !is_traced(id) && found.insert(writer).second) {
        waiting.push_back(writer);
      }
    }
  }
  return {found.begin(), found.end()};
}

Difference Replay::judge(std::span<const int> nodes, const Tensor& expected,
                         const Tensor& actual) const {
  // Approximations of functions such as Gelu are good to an absolute error, also near 0.
  constexpr double kUnaryMagnitude = 0.01;
  bool is_exact = true;
  double terms = 0;
  for (const int index : nodes) {
    const Node& node = graph_.nodes[index];
    if (!computes_in_float(graph_, node)) continue;
    is_exact = false;
    const auto largest = [&](size_t input) {
      const ValueId id = node.inputs[input];
      return largest_magnitude(dequantized(value(id), graph_[id].encoding));
    };
    if (mac_count(graph_, node) > 0) terms = std::max(terms, largest(0) * largest(1));
    if (node.is<Reduce>() || node.is<Pool>()) terms = std::max(terms, largest(0));
    if (node.is<Unary>()) terms = std::max(terms, kUnaryMagnitude);
  }
  if (is_exact) return compare_within(expected, actual, 0);
  // A float that is right may still lie on the other side of a boundary.
  if (!is_float(expected.dtype())) return compare_within(expected, actual, 1);
  return compare(expected, actual, terms);
}

}  // namespace dunnock
