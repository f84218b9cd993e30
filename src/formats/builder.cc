#include "formats/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/finite.h"
#include "core/text.h"
#include "formats/constants.h"
#include "graph/check.h"
#include "graph/limits.h"
#include "graph/operand_types.h"
#include "graph/print.h"
#include "graph/reference.h"

namespace dunnock {
namespace {

// What any file may spend on constants, and what each of its bytes adds to that.
constexpr int64_t kConstantElements = int64_t{1} << 27;
constexpr int64_t kConstantElementsPerByte = 32;
constexpr int64_t kMaxConstantElements = int64_t{1} << 30;
constexpr int64_t kFoldingSteps = int64_t{1} << 28;
constexpr int64_t kFoldingStepsPerByte = 128;

constexpr int64_t kMostNodesImported = 1'000'000;
constexpr size_t kMostFaults = 200;

template <typename... Operators>
bool is_one_of(const Op& op) {
  return (std::holds_alternative<Operators>(op) || ...);
}

bool contains(const std::vector<ValueId>& ids, ValueId id) {
  return std::find(ids.begin(), ids.end(), id) != ids.end();
}

/// Infinity is a sound bound to compare with, and attention masks add or choose its negative.
bool takes_infinity(const Op& op, double value) {
  return op == Op{Binary{Binary::kMin}} || op == Op{Binary{Binary::kMax}} || type_of_result(op) ||
         is_one_of<Select, Scatter, Concat>(op) || (op == Op{Binary{Binary::kAdd}} && value < 0);
}

bool needs_real_numbers(const Op& op) {
  if (const Pool* pool = std::get_if<Pool>(&op)) return pool->reduction == Reduction::kMean;
  const Unary* unary = std::get_if<Unary>(&op);
  if (unary == nullptr) return is_one_of<Conv, Dense, MatMul, Recurrent, Softmax>(op);
  return !type_of_result(op) && unary->function != Unary::kAbs && unary->function != Unary::kNeg &&
         unary->function != Unary::kSign;
}

/// Of the nodes that stand for one of the file, the one that ranks highest gets its name.
int prominence(const Node& node) {
  if (node.is<Recurrent>()) return node.as<Recurrent>()->yield == Recurrent::kSequence ? 3 : 2;
  if (is_one_of<Conv, Dense, MatMul, Pool>(node.op)) return 2;
  return is_one_of<Identity, Reshape, Transpose>(node.op) ? 0 : 1;
}

void drop_unread_constants(Graph& graph) {
  const Uses uses(graph);
  std::vector<ValueId> new_ids(graph.values.size());
  std::vector<Value> kept;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph[id].is_constant() && uses.readers[id].empty()) continue;
    new_ids[id] = static_cast<ValueId>(kept.size());
    kept.push_back(std::move(graph[id]));
  }
  graph.values = std::move(kept);
  const auto renumber = [&](std::span<ValueId> ids) {
    for (ValueId& id : ids) id = new_ids[id];
  };
  renumber(graph.inputs);
  renumber(graph.outputs);
  for (Node& node : graph.nodes) {
    renumber(node.inputs);
    renumber({&node.output, 1});
  }
}

}  // namespace

void expect_finite(const Value& constant, const Op& reader) {
  if (is_finite(constant.encoding.dtype, constant.constant->bytes())) return;
  for (const double value : reals_of(constant)) {
    if (std::isnan(value) || (std::isinf(value) && !takes_infinity(reader, value))) {
      refuse("its constant {}holds {}; the training may have diverged",
             constant.name.empty() ? "" : fmt::format("'{}' ", constant.name),
             std::isnan(value) ? "NaN" : "an infinity");
    }
  }
}

void expect_foldable(const Shape& shape, int64_t input_elements) {
  if (loop_count(shape) > std::max(kMaxFoldedElements, input_elements)) {
    refuse("it makes a constant of the shape {}, and the limit is {} elements", to_string(shape),
           kMaxFoldedElements);
  }
}

Builder::Builder(bool has_free_batch, int64_t file_bytes)
    : has_free_batch(has_free_batch),
      constant_elements_left_(std::min(kConstantElements + kConstantElementsPerByte * file_bytes,
                                       kMaxConstantElements)),
      folding_steps_left_(kFoldingSteps + kFoldingStepsPerByte * file_bytes) {}

ValueId Builder::input(const std::string& name, Shape shape, Encoding encoding) {
  check_encoding(encoding, shape);
  const bool is_half = encoding.dtype == DType::kFloat16;
  const ValueId id = graph_.add_input(name, std::move(shape), std::move(encoding));
  return is_half ? as_float32(id) : id;
}

ValueId Builder::as_float32(ValueId input) {
  return graph_.add_node(graph_[input].name + "/Cast", Identity{}, {input}, Encoding{});
}

ValueId Builder::from_float32(ValueId result, const Encoding& encoding) {
  const std::string name = graph_[result].name;
  if (!contains(graph_.inputs, result) && !contains(graph_.outputs, result))
    graph_[result].name += "/float32";
  return graph_.add_node(name + "/Cast", Identity{}, {result}, encoding);
}

ValueId Builder::state_input(const std::string& name, const std::shared_ptr<const Tensor>& first,
                             Encoding encoding) {
  expect_finite({name, first->shape(), {first->dtype()}, first}, Identity{});
  graph_.first_state.push_back(first);
  return input(name, first->shape(), std::move(encoding));
}

void Builder::count_unrolled_step() {
  if (++unrolled_steps_ > kMaxUnrolledSteps || std::ssize(graph_.values) > kMaxUnrolledValues) {
    refuse("it is unrolled, and that passes the limit of {} steps or {} tensors in a model",
           kMaxUnrolledSteps, kMaxUnrolledValues);
  }
}

double loop_control(const Builder& builder, ValueId id) {
  const Value& value = builder[id];
  if (!value.is_constant() || value.size() != 1) {
    refuse("how often it runs depends on '{}', but must follow from constants and shapes",
           value.name);
  }
  return value.constant->get(0);
}

void Builder::adopt_encoding(ValueId id, const Encoding& encoding) {
  const auto reads_it = [&](const Node& node) { return contains(node.inputs, id); };
  if (graph_[id].is_quantized() || !contains(graph_.inputs, id) ||
      std::any_of(graph_.nodes.begin(), graph_.nodes.end(), reads_it)) {
    return;
  }
  graph_[id].encoding = encoding;
}

void Builder::output(const std::string& name, ValueId id, DType dtype) {
  const bool is_taken =
      graph_[id].is_constant() || contains(graph_.inputs, id) || contains(graph_.outputs, id);
  const bool is_cast = dtype != graph_[id].encoding.dtype;
  if (is_cast && dtype != DType::kFloat16 && !graph_[id].is_constant()) {
    refuse("it is declared as {}, but is {}", name_of(dtype), name_of(graph_[id].encoding.dtype));
  }
  if (is_taken || is_cast) {
    if (!is_taken) graph_[id].name = name + "/float32";
    id = graph_.add_node(name, Identity{}, {id}, is_cast ? Encoding{dtype} : graph_[id].encoding);
  }
  graph_[id].name = name;
  graph_.outputs.push_back(id);
}

void Builder::count_constant(int64_t elements) {
  if ((constant_elements_left_ -= elements) < 0)
    give_up("the constants and their copies are past the limit for a file of this size");
}

void Builder::give_up(const std::string& reason) {
  has_given_up_ = true;
  refuse("{}", reason);
}

ValueId Builder::constant(Value value) {
  count_constant(value.size());
  check_encoding(value.encoding, value.shape);
  graph_.values.push_back(std::move(value));
  return static_cast<ValueId>(graph_.values.size() - 1);
}

ValueId Builder::constant(Tensor tensor, Encoding encoding) {
  return constant(constant_value({}, std::move(tensor), std::move(encoding)));
}

ValueId Builder::scalar(float value) { return constant(Tensor(Shape{}, std::vector{value})); }

ValueId Builder::add(Op op, std::vector<ValueId> inputs, std::optional<Encoding> encoding,
                     Clamp clamp) {
  if (graph_.nodes.size() >= kMaxNodes)
    give_up(fmt::format("the model is past the limit of {} nodes", with_commas(kMaxNodes)));
  const Shape shape = graph_.infer(op, inputs);
  if (const Gather* gather = std::get_if<Gather>(&op)) count_constant(std::ssize(gather->indices));
  const Encoding stored = encoding ? std::move(*encoding) : natural_encoding(op, inputs);
  check_encoding(stored, shape);
  if (!(clamp.min <= clamp.max)) refuse("it clamps to {},{}", clamp.min, clamp.max);
  const auto is_constant = [&](ValueId id) { return graph_[id].is_constant(); };
  if (std::all_of(inputs.begin(), inputs.end(), is_constant)) {
    if (const Reshape* reshape = std::get_if<Reshape>(&op)) {
      return constant(reshaped(graph_[inputs[0]], reshape->shape));
    }
    if (const Transpose* transpose = std::get_if<Transpose>(&op)) {
      const Value& source = graph_[inputs[0]];
      return constant(transposes != nullptr ? transposes->get(source, transpose->permutation)
                                            : transposed(source, transpose->permutation));
    }
    return fold(std::move(op), std::move(inputs), stored, clamp);
  }
  const Value& x = graph_[*std::ranges::find_if_not(inputs, is_constant)];
  if (x.is_plain_integer() && needs_real_numbers(op)) {
    refuse("its input '{}' is {} with no scale, but must be float or quantized", x.name,
           name_of(x.encoding.dtype));
  }
  for (const ValueId id : inputs) {
    if (is_constant(id)) expect_finite(graph_[id], op);
  }
  return graph_.add_node({}, std::move(op), std::move(inputs), stored, clamp);
}

Encoding Builder::natural_encoding(const Op& op, const std::vector<ValueId>& inputs) const {
  if (const std::optional<DType> dtype = type_of_result(op)) return {*dtype};
  const std::vector<ValueId> data = data_inputs(op, inputs);
  for (const ValueId id : data) {
    if (!graph_[id].is_constant()) return graph_[id].encoding;
  }
  const Encoding& first = graph_[data[0]].encoding;
  if (is_one_of<Slice, Gather>(op) && !first.is_per_axis()) return first;
  return is_real_constant(graph_[data[0]]) ? Encoding{} : first;
}

ValueId Builder::fold(Op op, std::vector<ValueId> inputs, Encoding encoding, Clamp clamp) {
  int64_t input_elements = 0;
  for (const ValueId id : inputs) input_elements += graph_[id].size();
  const ValueId result =
      graph_.add_node({}, std::move(op), std::move(inputs), std::move(encoding), clamp);
  const Node node = std::move(graph_.nodes.back());
  graph_.nodes.pop_back();
  expect_foldable(graph_[result].shape, input_elements);
  if ((folding_steps_left_ -= step_count(graph_, node)) < 0)
    give_up("the work on constants is past the limit for a file of this size");
  count_constant(graph_[result].size());
  fold_if_constant(graph_, node);
  return result;
}

bool Builder::import_node(const std::string& name, std::string_view type,
                          const std::function<void()>& import) {
  const size_t first_node = graph_.nodes.size();
  const auto first_value = static_cast<ValueId>(graph_.values.size());
  try {
    // Those of a loop's body count in each round, even if they add nothing.
    if (++nodes_imported_ > kMostNodesImported)
      give_up(
          fmt::format("it unrolls past the limit of {} nodes", with_commas(kMostNodesImported)));
    import();
  } catch (const Error& error) {
    std::string fault = fmt::format("node '{}' ({}): {}", name, type, error.what());
    if (has_given_up_) refuse("{}", fault);
    // Each round of a loop meets the faults of its body.
    if (unrolled_steps_ == 0 || std::ranges::find(faults_, fault) == faults_.end())
      faults_.push_back(std::move(fault));
    return false;
  }
  first_new_value_ = first_value;
  name_nodes(first_node, name);
  return true;
}

void Builder::refuse_operator() {
  lacks_operators_ = true;
  refuse("this operator is not supported");
}

void Builder::name_nodes(size_t first, const std::string& name) {
  const std::span<Node> nodes = std::span(graph_.nodes).subspan(first);
  const auto main = std::max_element(
      nodes.rbegin(), nodes.rend(), [](auto& a, auto& b) { return prominence(a) < prominence(b); });
  for (size_t i = 0; i < nodes.size(); ++i) {
    // The nodes of a branch or a body have named themselves.
    if (!nodes[i].name.empty()) continue;
    const std::string step = fmt::format("{}/{}_{}", name, operator_name(graph_, nodes[i]), i);
    graph_[nodes[i].output].name = step;
    nodes[i].name = &nodes[i] == &*main ? name : step;
  }
}

void Builder::name_result(ValueId id, const std::string& name) {
  Value& value = graph_[id];
  if (id >= first_new_value_ && (!value.is_constant() || value.name.empty())) value.name = name;
}

std::optional<ValueId> Builder::placeholder(const std::function<Value()>& declared) {
  try {
    const Value value = declared();
    return input(value.name, value.shape, value.encoding);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Builder::expect_no_faults() const {
  if (faults_.empty()) return;
  const char* advice =
      lacks_operators_ ? "\nThe supported operators are listed in docs/operators.md." : "";
  if (faults_.size() == 1) refuse("{}{}", faults_[0], advice);
  const auto shown = std::span(faults_).first(std::min(faults_.size(), kMostFaults));
  refuse("{} nodes cannot be imported:\n  {}{}{}", faults_.size(), fmt::join(shown, "\n  "),
         shown.size() < faults_.size() ? "\n  ..." : "", advice);
}

Graph Builder::finish() && {
  if (graph_.outputs.empty()) refuse("the model has no output");
  drop_unread_constants(graph_);
  check(graph_);
  check_limits(graph_);
  return std::move(graph_);
}

}  // namespace dunnock
