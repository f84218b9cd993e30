#include "passes/rewriter.h"

#include <map>
#include <set>
#include <utility>

#include "passes/passes.h"

namespace dunnock {

void Rewriter::apply(Graph& graph, const Rule& rule) {
  Rewriter rewriter(graph);
  for (Node& node : std::exchange(graph.nodes, {})) rewriter.visit(std::move(node), rule);
  rewriter.redirect_outputs();
  remove_dead_nodes(graph);
}

Rewriter::Rewriter(Graph& graph) : graph_(graph) {
  for (const Node& node : graph.nodes) count_reads(node.inputs, 1);
  count_reads(graph.outputs, 2);
}

Node* Rewriter::writer(ValueId id) {
  const bool is_written = id < std::ssize(facts_) && facts_[id].writer != Uses::kNone;
  return is_written ? &graph_.nodes[facts_[id].writer] : nullptr;
}

ValueId Rewriter::add(std::string name, Op op, std::vector<ValueId> inputs,
                      std::optional<Encoding> encoding, Clamp clamp) {
  const ValueId output = graph_.add_node(std::move(name), std::move(op), std::move(inputs),
                                         std::move(encoding), clamp);
  count_reads(graph_.nodes.back().inputs, 1);
  facts_[output].writer = static_cast<int>(graph_.nodes.size() - 1);
  return output;
}

ValueId Rewriter::add_like(const Node& node, std::vector<ValueId> inputs, Encoding encoding) {
  const ValueId original = node.output;
  const ValueId output =
      add(node.name, node.op, std::move(inputs), std::move(encoding), node.clamp);
  graph_[output].name = graph_[original].name;
  return output;
}

void Rewriter::rewire(Node& node, std::vector<ValueId> inputs) {
  count_reads(node.inputs, -1);
  node.inputs = std::move(inputs);
  count_reads(node.inputs, 1);
}

void Rewriter::visit(Node node, const Rule& rule) {
  for (ValueId& input : node.inputs) input = facts_[input].replacement.value_or(input);
  const std::vector<ValueId> inputs_before = node.inputs;
  replacement_.reset();
  rule(*this, node);
  count_reads(inputs_before, -1);
  if (replacement_) {
    facts_[node.output].replacement = replacement_;
    facts_[*replacement_].reads += facts_[node.output].reads;
    return;
  }
  count_reads(node.inputs, 1);
  facts_[node.output].writer = static_cast<int>(graph_.nodes.size());
  graph_.nodes.push_back(std::move(node));
}

void Rewriter::count_reads(const std::vector<ValueId>& ids, int change) {
  facts_.resize(graph_.values.size());
  for (const ValueId id : ids) facts_[id].reads += change;
}

void Rewriter::redirect_outputs() {
  std::set<ValueId> named(graph_.outputs.begin(), graph_.outputs.end());
  std::map<ValueId, ValueId> redirected;
  for (ValueId& output : graph_.outputs) {
    const std::optional<ValueId> replacement = facts_[output].replacement;
    if (!replacement) continue;
    if (!redirected.contains(output)) {
      // A value has one name, so an input or another output needs a copy.
      const bool is_free = writer(*replacement) != nullptr && named.insert(*replacement).second;
      const ValueId id =
          is_free ? *replacement : add(graph_[output].name, Identity{}, {*replacement});
      graph_[id].name = graph_[output].name;
      redirected[output] = id;
    }
    output = redirected[output];
  }
}

}  // namespace dunnock
