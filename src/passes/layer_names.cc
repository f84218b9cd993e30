#include "passes/layer_names.h"

#include <fmt/core.h>

#include <cctype>
#include <unordered_map>

#include "graph/print.h"

namespace dunnock {
namespace {

std::string kind_of(const Graph& graph, const Node& node) {
  const Conv* conv = node.as<Conv>();
  if (conv != nullptr && conv->groups > 1 && graph[node.inputs[1]].shape[3] == 1) return "dw";
  std::string_view name = operator_name(graph, node);
  if (node.is<Reduce>()) name.remove_prefix(std::string_view("Reduce").size());
  if (name == "AveragePool") name = "avgpool";
  std::string kind(name);
  for (char& letter : kind) letter = static_cast<char>(std::tolower(letter));
  return kind;
}

}  // namespace

std::vector<std::string> layer_names(const Graph& graph) {
  std::unordered_map<std::string, int> counts;
  std::vector<std::string> names;
  names.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    const std::string kind = kind_of(graph, node);
    names.push_back(fmt::format("{}{}", kind, counts[kind]++));
  }
  return names;
}

std::vector<std::string> layer_names(const Graph& optimized, const Graph& original) {
  const std::vector<std::string> original_names = layer_names(original);
  std::unordered_map<std::string_view, size_t> by_output;
  for (size_t i = 0; i < original.nodes.size(); ++i)
    by_output[original[original.nodes[i].output].name] = i;
  std::vector<std::string> names;
  names.reserve(optimized.nodes.size());
  for (const Node& node : optimized.nodes) {
    const auto found = by_output.find(optimized[node.output].name);
    names.push_back(found != by_output.end() ? original_names[found->second] : node.name);
  }
  return names;
}

}  // namespace dunnock
