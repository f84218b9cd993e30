#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/constants.h"
#include "graph/graph.h"

namespace dunnock {

/// The most elements that folding may make of fewer, so that a small file cannot fill the memory.
constexpr int64_t kMaxFoldedElements = int64_t{1} << 24;

/// Limits on the rounds of all of a model's loops together, and on the tensors that they make.
constexpr int64_t kMaxUnrolledSteps = 4096;
constexpr int64_t kMaxUnrolledValues = 200'000;

/// The graph that a reader is making, and the faults that it has found on the way.
class Builder {
 public:
  /// A larger file may make more constants, and compute more on them.
  Builder(bool has_free_batch, int64_t file_bytes);

  /// Whether the file leaves the batch open, so that no node should depend on its size.
  const bool has_free_batch;
  /// If set, it is shared with the other imports of the file.
  TransposedConstants* transposes = nullptr;

  /// Adding anything invalidates the reference.
  const Value& operator[](ValueId id) const { return graph_[id]; }
  Shape shape(ValueId id) const { return graph_[id].shape; }
  size_t rank(ValueId id) const { return graph_[id].shape.size(); }

  ValueId input(const std::string& name, Shape shape, Encoding encoding);
  /// Follows the other inputs. The output that gives its next value must follow the other outputs.
  ValueId state_input(const std::string& name, const std::shared_ptr<const Tensor>& first,
                      Encoding encoding);
  /// If the value is an input that nothing has read and that has no scale, gives it this encoding.
  void adopt_encoding(ValueId id, const Encoding& encoding);
  /// The conversions at the edges of a model whose activations are computed in float32.
  ValueId as_float32(ValueId input);
  ValueId from_float32(ValueId result, const Encoding& encoding);
  /// An output of float16 is cast to that.
  void output(const std::string& name, ValueId id, DType dtype);

  ValueId constant(Value value);
  ValueId constant(Tensor tensor, Encoding encoding = {});
  ValueId scalar(float value);

  /// Adds a node, or folds it if its inputs are constants. Unless an encoding is given, the result
  /// is stored as the inputs are.
  ValueId add(Op op, std::vector<ValueId> inputs, std::optional<Encoding> encoding = std::nullopt,
              Clamp clamp = {});

  /// Called for each round of a loop. Refuses one past the limits.
  void count_unrolled_step();

  /// Runs the import of one node of the file, and names the nodes that this adds after it. A
  /// refusal is kept for finish(), and gives false.
  bool import_node(const std::string& name, std::string_view type,
                   const std::function<void()>& import);
  /// Refuses the node being imported, for its type.
  [[noreturn]] void refuse_operator();
  /// Names a result of the node last imported, unless that only passed an older value on.
  void name_result(ValueId id, const std::string& name);
  /// Stands in for the result of a refused node, so that the nodes after it are checked too. Gives
  /// nothing if the file's declaration of that result is refused as well.
  std::optional<ValueId> placeholder(const std::function<Value()>& declared);

  /// Refuses the model, in one message, if any node was refused.
  void expect_no_faults() const;
  /// The checked graph, less the constants that nothing reads.
  Graph finish() &&;

 private:
  Encoding natural_encoding(const Op& op, const std::vector<ValueId>& inputs) const;
  ValueId fold(Op op, std::vector<ValueId> inputs, Encoding encoding, Clamp clamp);
  void count_constant(int64_t elements);
  /// Refuses the model, and not only the node, since the nodes after it would take as long.
  [[noreturn]] void give_up(const std::string& reason);
  void name_nodes(size_t first, const std::string& name);

  Graph graph_;
  ValueId first_new_value_ = 0;
  int64_t constant_elements_left_;
  int64_t folding_steps_left_;
  int64_t unrolled_steps_ = 0;
  int64_t nodes_imported_ = 0;
  bool has_given_up_ = false;
  std::vector<std::string> faults_;
  bool lacks_operators_ = false;
};

/// The number in a loop's count or condition. Refuses one that is not a constant.
double loop_control(const Builder& builder, ValueId id);

/// Refuses a constant that holds NaN, or an infinity that makes no sense to its reader.
void expect_finite(const Value& constant, const Op& reader);

/// Refuses a constant that folding would blow up to this shape.
void expect_foldable(const Shape& shape, int64_t input_elements = 0);

}  // namespace dunnock
