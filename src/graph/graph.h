#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/ops/elementwise.h"
#include "graph/ops/linear.h"
#include "graph/ops/movement.h"
#include "graph/ops/recurrent.h"
#include "graph/ops/reduction.h"
#include "graph/ops/selection.h"
#include "graph/ops/softmax.h"

namespace dunnock {

using Op = std::variant<Identity, Unary, Binary, Conv, Dense, MatMul, Pool, Reduce, Softmax,
                        Reshape, Transpose, Slice, Gather, Concat, Pad, Select, Lookup, Scatter,
                        TopIndices, Recurrent>;

/// An index into Graph::values.
using ValueId = int;

struct Value {
  std::string name;
  Shape shape;
  Encoding encoding;
  /// Shared, so that copying a graph copies no weights.
  std::shared_ptr<const Tensor> constant;

  bool is_constant() const { return constant != nullptr; }
  bool is_quantized() const { return encoding.is_quantized(); }
  /// Whether its elements are integers or bools that stand for themselves.
  bool is_plain_integer() const {
    return !is_quantized() && encoding.dtype != DType::kFloat32 &&
           encoding.dtype != DType::kFloat16;
  }
  int64_t size() const { return element_count(shape); }
  int64_t bytes() const { return size() * static_cast<int64_t>(size_of(encoding.dtype)); }
};

/// The output is the operator's real result on the dequantized inputs, clamped, and stored in the
/// output's encoding. A node is quantized if its output is.
struct Node {
  std::string name;
  Op op;
  std::vector<ValueId> inputs;
  ValueId output;
  Clamp clamp;

  template <typename Operator>
  bool is() const {
    return std::holds_alternative<Operator>(op);
  }
  /// Null if the node is another operator.
  template <typename Operator>
  const Operator* as() const {
    return std::get_if<Operator>(&op);
  }
  template <typename Operator>
  Operator* as() {
    return std::get_if<Operator>(&op);
  }
};

/// Nodes with one output each, in an order in which they can run, over values of fixed shape.
/// check.h lists the rules.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// Whether the model leaves axis 0 of its inputs open. Shapes are still those of one batch size,
  /// 1 after import, and with_batch() gives another.
  bool has_free_batch = false;
  std::map<std::string, std::string> metadata;
  /// State that lasts between the calls of a stream. For each tensor here, one of the last inputs
  /// starts as that tensor, and then takes what the matching one of the last outputs gave.
  std::vector<std::shared_ptr<const Tensor>> first_state;

  Value& operator[](ValueId id) { return values[id]; }
  const Value& operator[](ValueId id) const { return values[id]; }

  // These three invalidate references into `values`.
  ValueId add_input(std::string name, Shape shape, Encoding encoding = {});
  /// The encoding's dtype is taken from the tensor.
  ValueId add_constant(std::string name, Tensor tensor, Encoding encoding = {});
  /// Appends a node and returns its output, which has the node's name and, unless one is given, the
  /// encoding of the first input. Refuses inputs whose shapes do not fit.
  ValueId add_node(std::string name, Op op, std::vector<ValueId> node_inputs,
                   std::optional<Encoding> encoding = std::nullopt, Clamp clamp = {});

  Shape infer(const Op& op, const std::vector<ValueId>& node_inputs) const;
};

/// Who writes and who reads each value, as indices into Graph::nodes.
struct Uses {
  static constexpr int kNone = -1;

  explicit Uses(const Graph& graph);

  /// The node that reads the value, if nothing else does and it is not an output; else kNone.
  int sole_reader(ValueId id) const {
    return readers[id].size() == 1 && !is_output[id] ? readers[id][0] : kNone;
  }

  std::vector<int> writer;
  /// A node stands here once for each of its inputs that is the value.
  std::vector<std::vector<int>> readers;
  std::vector<bool> is_output;
};

/// The graph with axis 0 of every input set to `batch`.
Graph with_batch(Graph graph, int64_t batch);

/// Some nodes, in order, as a graph of their own. What they read from outside becomes its inputs,
/// in the order of first use, and the last node gives its output.
Graph extract(const Graph& graph, std::span<const int> nodes);

/// Multiply-accumulates in one run of a node.
int64_t mac_count(const Graph& graph, const Node& node);

}  // namespace dunnock
