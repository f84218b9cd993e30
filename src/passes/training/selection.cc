#include "passes/training/selection.h"

#include <algorithm>

#include "core/error.h"
#include "graph/print.h"
#include "passes/layer_names.h"
#include "passes/traits.h"

namespace dunnock::training {
namespace {

/// Finds nodes by any of their names. The file's own names go before the short ones.
class LayerIndex {
 public:
  explicit LayerIndex(const Graph& graph) : graph_(graph), short_names_(layer_names(graph)) {
    const int count = static_cast<int>(graph.nodes.size());
    for (int i = 0; i < count; ++i) {
      if (has_weights(graph.nodes[i])) nodes_.emplace(graph.nodes[i].name, i);
    }
    for (int i = 0; i < count; ++i) nodes_.emplace(graph[graph.nodes[i].output].name, i);
    for (int i = 0; i < count; ++i) nodes_.emplace(short_names_[i], i);
  }

  int layer(const std::string& name) const {
    const auto found = nodes_.find(name);
    if (found == nodes_.end())
      refuse("the plan names '{}', but the model has no such layer; `inspect` lists them", name);
    const Node& node = graph_.nodes[found->second];
    if (!has_weights(node))
      refuse("the plan names '{}', but {} has no weights", name, operator_name(graph_, node));
    return found->second;
  }

  /// Quantizing can change short names, so the node's own is preferred if it is plain and finds it.
  const std::string& name(int index) const {
    const std::string& own = graph_.nodes[index].name;
    const auto is_plain = [](char letter) { return letter > ' ' && letter <= '~'; };
    const bool fits =
        !own.empty() && own.size() <= 32 && std::all_of(own.begin(), own.end(), is_plain);
    return fits && nodes_.at(own) == index ? own : short_names_[index];
  }

 private:
  const Graph& graph_;
  std::vector<std::string> short_names_;
  std::map<std::string, int> nodes_;
};

}  // namespace

Selection selection_of(const Graph& graph, const TrainingPlan& plan) {
  const LayerIndex index(graph);
  Selection selection;
  if (!plan.biases_from.empty()) selection.biases_from = index.layer(plan.biases_from);
  for (const auto& [name, share] : plan.weights) {
    if (!(share > 0 && share <= 1))
      refuse("the plan gives '{}' the share {}, but a share is above 0 and at most 1", name, share);
    if (!selection.weights.emplace(index.layer(name), share).second)
      refuse("the plan names the layer '{}' twice", name);
  }
  return selection;
}

TrainingPlan plan_of(const Graph& graph, const Selection& selection) {
  const LayerIndex index(graph);
  TrainingPlan plan;
  if (selection.biases_from < std::ssize(graph.nodes))
    plan.biases_from = index.name(selection.biases_from);
  for (const auto& [node, share] : selection.weights)
    plan.weights.emplace_back(index.name(node), share);
  return plan;
}

Selection full_selection(const Graph& graph, Loss loss) {
  const std::vector<int> layers = trainable_layers(graph, loss);
  Selection selection{.biases_from = layers.front()};
  for (const int layer : layers) selection.weights[layer] = 1;
  return selection;
}

Selection planned_or_full(const Graph& graph, const std::optional<TrainingPlan>& plan, Loss loss) {
  return plan ? selection_of(graph, *plan) : full_selection(graph, loss);
}

}  // namespace dunnock::training
