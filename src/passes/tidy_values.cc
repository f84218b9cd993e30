#include <fmt/core.h>

#include <unordered_map>
#include <utility>

#include "passes/passes.h"

namespace dunnock {
namespace {

void remove_unused_values(Graph& graph) {
  std::vector<Value> old_values = std::exchange(graph.values, {});
  std::vector<ValueId> new_ids(old_values.size(), -1);
  const auto renumber = [&](ValueId& id) {
    if (new_ids[id] < 0) {
      new_ids[id] = static_cast<ValueId>(graph.values.size());
      graph.values.push_back(std::move(old_values[id]));
    }
    id = new_ids[id];
  };
  for (ValueId& input : graph.inputs) renumber(input);
  for (Node& node : graph.nodes) {
    for (ValueId& input : node.inputs) renumber(input);
    renumber(node.output);
  }
  for (ValueId& output : graph.outputs) renumber(output);
}

void make_names_unique(Graph& graph) {
  std::unordered_map<std::string, int> repeats;
  std::vector<bool> is_edge(graph.values.size());
  for (const std::vector<ValueId>* edges : {&graph.inputs, &graph.outputs}) {
    for (const ValueId id : *edges) {
      is_edge[id] = true;
      repeats[graph[id].name] = 0;
    }
  }
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (is_edge[id]) continue;
    std::string& name = graph[id].name;
    const std::string stem = name;
    while (!repeats.try_emplace(name, 0).second) name = fmt::format("{}_{}", stem, ++repeats[stem]);
  }
}

}  // namespace

void tidy_values(Graph& graph) {
  remove_unused_values(graph);
  make_names_unique(graph);
}

}  // namespace dunnock
