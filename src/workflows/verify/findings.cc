#include "workflows/verify/findings.h"

#include <fmt/core.h>

#include <array>

#include "core/text.h"
#include "graph/print.h"
#include "passes/layer_names.h"

namespace dunnock {
namespace {

Guarantee guarantee_of(const Graph& graph, const Node& node) {
  if (computes_in_float(graph, node)) return Guarantee::kTolerance;
  return node.is<Softmax>() || node.is<Recurrent>() ? Guarantee::kAlgorithm : Guarantee::kExact;
}

void count_into(Tally& tally, const Tally& more) {
  tally.values_checked += more.values_checked;
  tally.mismatches += more.mismatches;
}

}  // namespace

std::string_view name_of(Guarantee guarantee) {
  constexpr std::array kNames = {"exact", "algorithm", "tolerance"};
  return kNames[static_cast<size_t>(guarantee)];
}

std::string_view name_of(Check check) {
  constexpr std::array kNames = {"alone",      "in_plan",     "boundaries",
                                 "all_inputs", "real_result", "whole_model"};
  return kNames[static_cast<size_t>(check)];
}

std::string describe_mismatch(const VerifyReport& report) {
  if (!report.first_mismatch) return "";
  const Mismatch& first = *report.first_mismatch;
  std::string place = first.check == Check::kWholeModel
                          ? fmt::format("the output '{}'", first.name)
                          : fmt::format("{} ('{}', {})", first.layer, first.name, first.op);
  if (!first.fused_with.empty()) place += ", fused with " + listed(first.fused_with);
  return fmt::format(
      "the first mismatch is in {}\n"
      "  at {}: expected {}, but {} gave {}\n"
      "  check '{}', on {}, seed {}",
      place, to_string(first.element), static_cast<float>(first.expected), first.backend,
      static_cast<float>(first.actual), name_of(first.check), first.input, report.seed);
}

bool only_moves(const Node& node) {
  return node.is<Identity>() || node.is<Reshape>() || node.is<Transpose>() || node.is<Slice>() ||
         node.is<Gather>() || node.is<Concat>() || node.is<Pad>();
}

bool computes_in_float(const Graph& graph, const Node& node) {
  if (node.is<Recurrent>()) return !graph[node.inputs[Recurrent::kSteps]].is_quantized();
  return is_float(graph[node.output].encoding.dtype) && !only_moves(node);
}

Findings::Findings(const Graph& loaded, const Graph& optimized) {
  const std::vector<std::string> layers = layer_names(optimized, loaded);
  for (const Node& node : optimized.nodes) {
    report_.operators.push_back({.layer = layers[report_.operators.size()],
                                 .name = node.name,
                                 .op = describe(optimized, node),
                                 .shape = optimized[node.output].shape,
                                 .guarantee = guarantee_of(optimized, node)});
  }
}

bool Findings::precedes_first(std::span<const int> nodes) const {
  if (!report_.first_mismatch) return true;
  if (nodes.empty() || suspects_.empty()) return !nodes.empty();
  return std::pair(nodes.back(), nodes.size()) < std::pair(suspects_.back(), suspects_.size());
}

Mismatch* Findings::add(const Comparison& comparison, const Difference& difference) {
  const std::span<const int> nodes = comparison.nodes;
  const Tally tally{comparison.expected.size(), difference.count};
  report_.values_checked += tally.values_checked;
  report_.mismatches += tally.mismatches;
  VerifiedOperator* row = nodes.empty() ? nullptr : &report_.operators[nodes.back()];
  count_into(row != nullptr ? row->total : report_.whole_model, tally);
  if (row != nullptr) count_into(row->checks[comparison.check], tally);
  if (difference.count == 0 || !precedes_first(nodes)) return nullptr;

  suspects_.assign(nodes.begin(), nodes.end());
  Mismatch mismatch{.check = comparison.check,
                    .backend = std::string(comparison.backend),
                    .input = std::string(comparison.input),
                    .element = coordinates_of(difference.first, comparison.expected.shape()),
                    .expected = comparison.expected.get(difference.first),
                    .actual = comparison.actual.get(difference.first)};
  if (row != nullptr) {
    mismatch.layer = row->layer;
    mismatch.name = row->name;
    mismatch.op = row->op;
    for (const int node : nodes.first(nodes.size() - 1)) {
      mismatch.fused_with.push_back(report_.operators[node].layer);
    }
  }
  return &report_.first_mismatch.emplace(std::move(mismatch));
}

void Findings::add_fusion(std::span<const int> nodes) {
  for (const int node : nodes.first(nodes.size() - 1)) {
    report_.operators[node].fused_into = report_.operators[nodes.back()].layer;
  }
}

}  // namespace dunnock
