#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace dunnock {

/// One sweep over a graph. A rule sees each node in order, and may change it, add nodes before it,
/// change the nodes before it, or replace it. Outputs keep their names, and dead nodes go.
class Rewriter {
 public:
  using Rule = std::function<void(Rewriter&, Node&)>;
  static void apply(Graph& graph, const Rule& rule);

  /// Holds the nodes before the current one.
  Graph& graph() { return graph_; }

  /// Null for an input or a constant. Adding a node invalidates the pointer.
  Node* writer(ValueId id);
  /// Whether just one node reads the value, and it is not an output.
  bool is_private(ValueId id) const { return facts_[id].reads == 1; }
  /// The writer, if the value is private, so that changing it affects only its reader.
  Node* private_writer(ValueId id) { return is_private(id) ? writer(id) : nullptr; }

  /// Adds a node before the current one, as Graph::add_node does.
  ValueId add(std::string name, Op op, std::vector<ValueId> inputs,
              std::optional<Encoding> encoding = std::nullopt, Clamp clamp = {});
  /// Adds `node` again, under the same names, with other inputs and another encoding.
  ValueId add_like(const Node& node, std::vector<ValueId> inputs, Encoding encoding);
  /// Changes the inputs of an earlier node.
  void rewire(Node& node, std::vector<ValueId> inputs);
  /// Drops the current node. What read its output reads `id`.
  void replace_with(ValueId id) { replacement_ = id; }

 private:
  struct Facts {
    int writer = Uses::kNone;
    /// An output counts as two reads, so that it is never private.
    int reads = 0;
    std::optional<ValueId> replacement;
  };

  explicit Rewriter(Graph& graph);
  void visit(Node node, const Rule& rule);
  void count_reads(const std::vector<ValueId>& ids, int change);
  void redirect_outputs();

  Graph& graph_;
  std::vector<Facts> facts_;
  std::optional<ValueId> replacement_;
};

}  // namespace dunnock
