// Each of the graph's operators in ONNX's words.
#include <algorithm>

#include "core/error.h"
#include "formats/onnx/emitter.h"

namespace dunnock::onnx {
namespace {

using IntegerList = std::vector<int64_t>;

constexpr int64_t kUsualOpset = 17;
constexpr int64_t kOpsetOfReduceAxesInput = 18;
constexpr int64_t kOpsetOfGelu = 20;
constexpr int64_t kOpsetOfBlocksAndInt16 = 21;

bool is_dilated(const Window& window) { return window.y.dilation > 1 || window.x.dilation > 1; }

Attributes window_attributes(const Window& window) {
  ensure(window.layout == Layout::kChannelsFirst, "a window to save is channels-first");
  const Slide& y = window.y;
  const Slide& x = window.x;
  Attributes attributes = {{"kernel_shape", IntegerList{y.size, x.size}},
                           {"strides", IntegerList{y.stride, x.stride}}};
  if (is_dilated(window)) attributes["dilations"] = IntegerList{y.dilation, x.dilation};
  if (window.is_padded())
    attributes["pads"] = IntegerList{y.pad_before, x.pad_before, y.pad_after, x.pad_after};
  return attributes;
}

struct OperatorEmitter {
  Emitter& emitter;
  std::vector<std::string> inputs;
  DType dtype;
  const Shape& input_shape;
  const Shape& output_shape;

  std::string emit(std::string_view type, Attributes attributes = {}) {
    return emitter.node(type, inputs, std::move(attributes));
  }

  /// ONNX's Mod has this only for integers.
  std::string floored_rest() {
    const std::string rest = emit("Mod", {{"fmod", int64_t{1}}});
    const std::string product = emitter.node("Mul", {rest, inputs[1]});
    const std::string is_across = emitter.node("Less", {product, emitter.scalar(0, dtype)});
    return emitter.node("Where", {is_across, emitter.node("Add", {rest, inputs[1]}), rest});
  }

  std::string operator()(const Identity&) { return inputs[0]; }

  std::string operator()(const Unary& op) {
    switch (op.function) {
      case Unary::kGeluTanh:
        return emit("Gelu", {{"approximate", std::string("tanh")}});
      case Unary::kSilu:
        inputs.push_back(emit("Sigmoid"));
        return emit("Mul");
      default:
        Attributes attributes;
        const Unary defaults = Unary::all()[op.function];
        if (defaults.alpha != 0) attributes["alpha"] = op.alpha;
        if (defaults.beta != 0) attributes["beta"] = op.beta;
        return emit(op.name(), std::move(attributes));
    }
  }

  std::string operator()(const Binary& op) {
    if (op.function == Binary::kFmod) return emit("Mod", {{"fmod", int64_t{1}}});
    if (op.function == Binary::kMod && dtype == DType::kFloat32) return floored_rest();
    // ONNX broadcasts the slope to the input, and not the other way.
    if (op.function == Binary::kPRelu && input_shape != output_shape) {
      inputs[0] = emitter.node("Expand", {inputs[0], emitter.node("Shape", {inputs[1]})});
    }
    return emit(op.name());
  }

  std::string operator()(const Conv& op) {
    Attributes attributes = window_attributes(op.window);
    if (op.groups > 1) attributes["group"] = op.groups;
    return emit("Conv", std::move(attributes));
  }

  std::string operator()(const Dense&) { return emit("Gemm", {{"transB", int64_t{1}}}); }
  std::string operator()(const MatMul&) { return emit("MatMul"); }
  std::string operator()(const Pool& op) { return emit(op.name(), window_attributes(op.window)); }

  std::string operator()(const Reduce& op) {
    const IntegerList axes(op.axes.begin(), op.axes.end());
    if (axes.empty()) return inputs[0];
    // Runtimes have an int8 kernel for this form, and none for ReduceMean.
    if (input_shape.size() == 4 && op == Reduce{Reduction::kMean, {2, 3}})
      return emit("GlobalAveragePool");
    if (op.reduction != Reduction::kSum && emitter.model.opset < kOpsetOfReduceAxesInput) {
      return emit(op.name(), {{"axes", axes}});
    }
    inputs.push_back(emitter.integers(axes));
    return emit(op.name());
  }

  std::string operator()(const Softmax& op) {
    return emit("Softmax", {{"axis", int64_t{op.axis}}});
  }

  std::string operator()(const Recurrent&) {
    throw std::logic_error("RecurrentEmitter emits these");
  }

  std::string operator()(const Reshape& op) {
    inputs.push_back(emitter.integers(op.shape));
    const bool is_empty = std::count(op.shape.begin(), op.shape.end(), 0) > 0;
    return emit("Reshape", is_empty ? Attributes{{"allowzero", int64_t{1}}} : Attributes{});
  }

  std::string operator()(const Transpose& op) {
    if (op.permutation.empty()) return inputs[0];
    return emit("Transpose", {{"perm", IntegerList(op.permutation.begin(), op.permutation.end())}});
  }

  std::string operator()(const Slice& op) {
    // An end of -1 would count from the back.
    const int64_t end = op.start + op.count * op.step;
    for (const int64_t value :
         {op.start, end < 0 && op.count > 0 ? INT64_MIN : end, int64_t{op.axis}, op.step}) {
      inputs.push_back(emitter.integers({value}));
    }
    return emit("Slice");
  }

  std::string operator()(const Gather& op) {
    inputs.push_back(emitter.integers(op.indices));
    return emit("Gather", {{"axis", int64_t{op.axis}}});
  }

  std::string operator()(const Concat& op) { return emit("Concat", {{"axis", int64_t{op.axis}}}); }

  std::string operator()(const Pad& op) {
    IntegerList pads = op.before;
    pads.insert(pads.end(), op.after.begin(), op.after.end());
    inputs.push_back(emitter.integers(pads));
    if (op.value != 0) inputs.push_back(emitter.scalar(op.value, dtype));
    return emit("Pad");
  }

  std::string operator()(const Select&) { return emit("Where"); }

  std::string operator()(const Lookup& op) {
    return emit("Gather", {{"axis", int64_t{op.table_axis}}});
  }

  std::string operator()(const Scatter& op) {
    inputs[1] = emitter.node("Unsqueeze", {inputs[1], emitter.integers({-1})});
    return emit("ScatterND", {{"reduction", std::string(op.merge_name())}});
  }

  std::string operator()(const TopIndices& op) {
    Attributes attributes = {{"axis", int64_t{op.axis}}};
    if (op.count == 1) return emit(op.name(), std::move(attributes));
    attributes["largest"] = int64_t{op.takes_largest};
    inputs.push_back(emitter.integers({op.count}));
    emit("TopK", std::move(attributes));
    std::vector<std::string>& outputs = emitter.model.nodes.back().outputs;
    outputs.push_back(emitter.tensor_names.claim(outputs[0] + "/indices"));
    return emitter.node("Identity", {outputs[1]});
  }
};

bool needs_newer_opset(const Node& node) {
  if (const Unary* unary = node.as<Unary>()) {
    return unary->facts().opset > kUsualOpset || unary->function == Unary::kGeluTanh;
  }
  if (const Scatter* scatter = node.as<Scatter>()) return scatter->merge >= Scatter::kMax;
  const Pool* pool = node.as<Pool>();
  return pool != nullptr && pool->reduction == Reduction::kMean && is_dilated(pool->window);
}

}  // namespace

std::string emit_operator(Emitter& emitter, const Graph& graph, const Node& node,
                          std::vector<std::string> inputs, DType dtype) {
  return std::visit(OperatorEmitter{emitter, std::move(inputs), dtype, graph[node.inputs[0]].shape,
                                    graph[node.output].shape},
                    node.op);
}

int64_t opset_for(const Graph& graph) {
  const auto has_newer_codes = [](const Value& value) {
    return value.encoding.has_blocks() ||
           (value.is_quantized() && value.encoding.dtype == DType::kInt16);
  };
  if (std::any_of(graph.values.begin(), graph.values.end(), has_newer_codes))
    return kOpsetOfBlocksAndInt16;
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), needs_newer_opset) ? kOpsetOfGelu
                                                                                : kUsualOpset;
}

}  // namespace dunnock::onnx
