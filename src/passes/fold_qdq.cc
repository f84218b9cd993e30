#include <cmath>
#include <optional>

#include "graph/recurrent_layers.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

/// A file holds input scale * weight scale as a binary32 number, perhaps made from unrounded ones.
bool is_meant_as_unit(float scale, double unit) {
  return scale == static_cast<float>(unit) || std::abs(scale - unit) <= unit * 0x1p-20;
}

/// The bias in units of input scale * weight scale. None if it does not fit in int32, or if
/// rounding it would move an output by more than half a step.
std::optional<Tensor> integer_bias(const Value& bias, const Encoding& input,
                                   const Encoding& weights, float output_scale) {
  const std::vector<double> steps = steps_of(*bias.constant, bias.encoding);
  Tensor integers(DType::kInt32, bias.shape);
  for (int64_t channel = 0; channel < integers.size(); ++channel) {
    const double unit = double{input.scale()} * weights.scale(channel);
    const float scale = bias.is_quantized() ? bias.encoding.scale(channel) : 1;
    const bool is_in_units = bias.is_quantized() && is_meant_as_unit(scale, unit);
    const double units = is_in_units ? steps[channel] : steps[channel] * scale / unit;
    const double rounded = std::nearbyint(units);
    if (!(rounded >= INT32_MIN && rounded <= INT32_MAX)) return std::nullopt;
    if (std::abs(units - rounded) * unit > output_scale / 2) return std::nullopt;
    integers.set(channel, rounded);
  }
  return integers;
}

/// The int8 value that holds exactly the numbers of a node's input.
std::optional<ValueId> codes_behind(Rewriter& rewriter, ValueId id) {
  Graph& graph = rewriter.graph();
  if (is_int8(graph[id])) return id;
  if (const std::optional<double> scalar = scalar_of(graph[id])) {
    const float scale = *scalar == 0 ? 1 : static_cast<float>(std::abs(*scalar));
    if (!std::isnormal(scale)) return std::nullopt;
    const std::vector<int8_t> sign = {static_cast<int8_t>((*scalar > 0) - (*scalar < 0))};
    return graph.add_constant(graph[id].name, Tensor(graph[id].shape, sign),
                              Encoding::int8(scale, 0));
  }
  const Node* source = rewriter.writer(id);
  if (!is_dequantize(graph, source) || !source->clamp.is_open()) return std::nullopt;
  return source->inputs[0];
}

/// The inputs of the node's quantized form, or none if it has no such form.
std::vector<ValueId> quantized_inputs(Rewriter& rewriter, const Node& node, float output_scale) {
  Graph& graph = rewriter.graph();
  if (node.is<Softmax>() && output_scale <= 0x1p-21F) return {};
  if (node.is<Recurrent>()) {
    const bool can_round = is_int8(graph[node.inputs[Recurrent::kSteps]]) &&
                           recurrent_output_multiplier(Encoding::int8(output_scale, 0));
    return can_round ? node.inputs : std::vector<ValueId>{};
  }
  std::vector<ValueId> inputs;
  for (const ValueId id : std::span(node.inputs).first(operand_count(node))) {
    const std::optional<ValueId> codes = codes_behind(rewriter, id);
    if (!codes) return {};
    inputs.push_back(*codes);
  }
  if (!has_weights(node)) return inputs;

  const Value& weights = graph[node.inputs[1]];
  const Value& bias = graph[node.inputs[2]];
  if (!has_int8_rows(weights)) return {};
  std::optional<Tensor> integers =
      integer_bias(bias, graph[inputs[0]].encoding, weights.encoding, output_scale);
  if (!integers) return {};
  return {inputs[0], node.inputs[1], graph.add_constant(bias.name, std::move(*integers))};
}

/// Such as "t12".
bool is_numbered(const std::string& name) {
  return name.size() > 1 && name[0] == 't' &&
         name.find_first_not_of("0123456789", 1) == std::string::npos;
}

/// It takes codes whether or not its result is quantized, so that a layer's nodes stay alike.
void fold_into_recurrent_steps(Rewriter& rewriter, Node& node) {
  const Graph& graph = rewriter.graph();
  const Node* source = rewriter.writer(node.inputs[Recurrent::kSteps]);
  if (is_dequantize(graph, source) && source->clamp.is_open() &&
      integer_form(graph, node, graph[source->inputs[0]].encoding)) {
    node.inputs[Recurrent::kSteps] = source->inputs[0];
  }
}

void fold_into_operator(Rewriter& rewriter, Node& node) {
  Graph& graph = rewriter.graph();
  if (node.is<Recurrent>()) return fold_into_recurrent_steps(rewriter, node);
  if (!is_quantize(graph, &node)) return;
  if (const Node* source = rewriter.writer(node.inputs[0]); is_dequantize(graph, source)) {
    node.inputs = source->inputs;
    node.clamp = composed(source->clamp, node.clamp);
    return;
  }
  Node* source = rewriter.private_writer(node.inputs[0]);
  if (source == nullptr || (source->is<Recurrent>() && !node.clamp.is_open())) return;
  const Encoding encoding = graph[node.output].encoding;
  std::vector<ValueId> inputs = quantized_inputs(rewriter, *source, encoding.scale());
  if (inputs.empty()) return;
  rewriter.rewire(*source, std::move(inputs));
  source->clamp = composed(source->clamp, node.clamp);
  graph[source->output].encoding = encoding;
  // A file that dunnock saved has a tensor's name on its codes, and plans go by that name.
  if (is_numbered(graph[source->output].name))
    std::swap(graph[source->output].name, graph[node.output].name);
  rewriter.replace_with(source->output);
}

}  // namespace

void fold_qdq(Graph& graph) { Rewriter::apply(graph, fold_into_operator); }

}  // namespace dunnock
