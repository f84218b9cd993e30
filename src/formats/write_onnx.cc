#include "formats/write_onnx.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "formats/constants.h"
#include "formats/onnx/emit_recurrent.h"
#include "formats/onnx/emitter.h"
#include "formats/onnx/exportable.h"
#include "formats/onnx/state_ports.h"
#include "graph/operand_types.h"

namespace dunnock {
namespace {

/// The IR version that came with an opset.
int64_t ir_version_for(int64_t opset) { return opset >= 21 ? 10 : opset >= 19 ? 9 : 8; }

class ModelExport {
 public:
  explicit ModelExport(const Graph& graph)
      : graph_(graph),
        emitter_(onnx::opset_for(graph)),
        recurrent_(emitter_, graph, node_names_),
        names_(graph.values.size()) {}

  onnx::ModelProto run() && {
    // Inputs and outputs have the first claim to their names.
    for (const ValueId id : graph_.inputs) stored(id);
    for (const ValueId id : graph_.outputs) stored(id);
    for (const Node& node : graph_.nodes) stored(node.output);

    const Uses uses(graph_);
    for (const ValueId id : graph_.inputs) {
      // An input's scale is stated only by a node that reads it.
      if (uses.readers[id].empty() && graph_[id].is_quantized()) real(id);
    }
    for (const Node& node : graph_.nodes)
      node.is<Recurrent>() ? add_recurrent(node) : add_node(node);

    onnx::ModelProto& model = emitter_.model;
    const Graph other = onnx::at_another_batch(graph_);
    for (const ValueId id : graph_.inputs) model.inputs.push_back(declaration(id, other));
    for (const ValueId id : graph_.outputs) model.outputs.push_back(declaration(id, other));
    model.ir_version = ir_version_for(model.opset);
    model.metadata = graph_.metadata;
    onnx::declare_state(graph_, model);
    return std::move(model);
  }

 private:
  std::string initializer(const Value& value) {
    return emitter_.initializer(value.name, value.constant,
                                value.encoding.is_four_bit && value.encoding.has_blocks());
  }

  /// The name of the value's elements as they are stored.
  const std::string& stored(ValueId id) {
    const Value& value = graph_[id];
    if (names_[id].empty()) {
      names_[id] =
          value.is_constant() ? initializer(value) : emitter_.tensor_names.claim(value.name);
    }
    return names_[id];
  }

  std::string real(ValueId id) { return emitter_.value_to_float(stored(id), graph_[id]); }

  std::string real_filters(ValueId id) {
    const auto [found, is_new] = filters_.try_emplace(id);
    Value& filters = found->second;
    if (is_new) {
      filters = transposed(graph_[id], {0, 3, 1, 2});
      filters.name = initializer(filters);
    }
    return emitter_.value_to_float(filters.name, filters);
  }

  std::vector<std::string> real_inputs(const Node& node) {
    const bool is_layer = node.is<Conv>() || node.is<Dense>();
    std::vector<std::string> inputs;
    for (const ValueId id : node.inputs) {
      if (is_choice(node.op, inputs.size())) {
        inputs.push_back(stored(id));
      } else if (node.is<Conv>() && inputs.size() == 1) {
        inputs.push_back(real_filters(id));
      } else if (is_layer && inputs.size() == 2 && graph_[node.output].is_quantized()) {
        const Encoding encoding =
            bias_encoding(graph_[node.inputs[0]].encoding, graph_[node.inputs[1]].encoding);
        inputs.push_back(emitter_.to_float(stored(id), encoding));
      } else {
        inputs.push_back(real(id));
      }
    }
    return inputs;
  }

  /// The type that the node's operator works on. Plain integers stay so, since float32 does not
  /// hold them all.
  DType working_type(const Node& node) const {
    const std::vector<ValueId> data = data_inputs(node.op, node.inputs);
    const auto activation =
        std::ranges::find_if(data, [&](ValueId id) { return !graph_[id].is_constant(); });
    const Value& value = graph_[activation != data.end() ? *activation : data[0]];
    const bool leaves_integers = node.is<Identity>() && !graph_[node.output].is_plain_integer();
    return value.is_plain_integer() && !leaves_integers ? value.encoding.dtype : DType::kFloat32;
  }

  std::string converted(const std::string& x, DType from, DType to) {
    return from == to ? x : emitter_.node("Cast", {x}, {{"to", int64_t{onnx::code_of(to)}}});
  }

  std::vector<std::string> integer_inputs(const Node& node, DType dtype) {
    std::vector<std::string> inputs;
    for (const ValueId id : node.inputs) {
      const DType held = graph_[id].encoding.dtype;
      inputs.push_back(
          converted(stored(id), held, is_choice(node.op, inputs.size()) ? held : dtype));
    }
    return inputs;
  }

  std::string clamped(const std::string& x, const Node& node, DType dtype) {
    const Clamp& clamp = node.clamp;
    const Encoding& encoding = graph_[node.output].encoding;
    if (encoding.is_quantized() ? encoding.codes(clamp) == encoding.codes() : clamp.is_open())
      return x;
    if (clamp == Clamp{.min = 0} && dtype == DType::kFloat32) return emitter_.node("Relu", {x});
    std::vector<std::string> inputs = {
        x, std::isinf(clamp.min) ? "" : emitter_.scalar(clamp.min, dtype)};
    if (!std::isinf(clamp.max)) inputs.push_back(emitter_.scalar(clamp.max, dtype));
    return emitter_.node("Clip", std::move(inputs));
  }

  void add_node(const Node& node) {
    std::vector<onnx::NodeProto>& nodes = emitter_.model.nodes;
    const Value& output = graph_[node.output];
    const size_t first = nodes.size();
    const DType dtype = working_type(node);
    std::vector<std::string> inputs =
        dtype == DType::kFloat32 ? real_inputs(node) : integer_inputs(node, dtype);

    std::string result = onnx::emit_operator(emitter_, graph_, node, std::move(inputs), dtype);
    const size_t operator_end = nodes.size();
    result = clamped(result, node, dtype);
    const DType given = type_of_result(node.op).value_or(dtype);
    result = given == DType::kFloat32 ? emitter_.from_float(result, output.encoding)
                                      : converted(result, given, output.encoding.dtype);
    if (nodes.size() == first) emitter_.node("Identity", {result});

    nodes.back().outputs = {stored(node.output)};
    const bool is_all_conversion = node.is<Identity>() || operator_end == first;
    nodes[(is_all_conversion ? nodes.size() : operator_end) - 1].name =
        node_names_.claim(node.name);
  }

  void add_recurrent(const Node& node) {
    emitter_.from_float(recurrent_.emit(node, [&] { return real_inputs(node); }),
                        graph_[node.output].encoding);
    emitter_.model.nodes.back().outputs = {stored(node.output)};
  }

  onnx::ValueInfoProto declaration(ValueId id, const Graph& other) {
    Shape shape = graph_[id].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == other[id].shape[axis]) continue;
      shape[axis] =
          other[id].shape[axis] == other[other.inputs[0]].shape[0] ? onnx::kBatchSize : -1;
    }
    return {stored(id), onnx::code_of(graph_[id].encoding.dtype), shape};
  }

  const Graph& graph_;
  onnx::Emitter emitter_;
  onnx::Names node_names_;
  onnx::RecurrentEmitter recurrent_;
  std::vector<std::string> names_;
  /// Convolution weights in ONNX's order of axes.
  std::map<ValueId, Value> filters_;
};

}  // namespace

std::string write_onnx(const Graph& graph) {
  const Graph prepared = onnx::exportable(graph);
  return onnx::encode_model(ModelExport(prepared).run());
}

}  // namespace dunnock
