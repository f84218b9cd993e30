#include "passes/training/classifier.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "graph/print.h"
#include "graph/training/gradient_rules.h"
#include "passes/pipeline.h"
#include "passes/training/differentiate.h"
#include "passes/traits.h"

namespace dunnock::training {
namespace {

/// Logits from -18 to 30, in steps that move a probability by less than a fifth.
constexpr float kLogitScale = 0.1875F;
constexpr int32_t kLogitZeroPoint = -32;

int last_layer_of(const Graph& graph) {
  expect_one_output(graph);
  const auto last = std::find_if(graph.nodes.rbegin(), graph.nodes.rend(), has_weights);
  if (last == graph.nodes.rend()) refuse("the model has no convolution or dense layer to train");
  if (!is_int8(graph[last->output]))
    refuse("the last layer, '{}', is not int8; quantize the model first", last->name);
  return static_cast<int>(graph.nodes.rend() - last) - 1;
}

/// Gives a layer `rows` outputs. Those after the first `kept` are zeros, with this weight scale.
void resize_layer(Graph& graph, int index, int64_t kept, int64_t rows, float scale) {
  Node& layer = graph.nodes[index];
  if (layer.is<Conv>() && layer.as<Conv>()->groups != 1)
    refuse("its last layer, '{}', is a grouped convolution and no classifier", layer.name);
  for (const int input : {1, 2}) {
    const Value old = graph[layer.inputs[input]];
    Shape shape = old.shape;
    shape[0] = rows;
    Tensor tensor(old.encoding.dtype, shape);
    std::copy_n(old.constant->bytes().begin(), old.bytes() / old.shape[0] * kept,
                tensor.bytes().begin());
    Encoding encoding;
    for (int64_t row = 0; row < rows && input == 1; ++row) {
      encoding.scales.push_back(row < kept ? old.encoding.scale(row) : scale);
      encoding.zero_points.push_back(row < kept ? old.encoding.zero_point(row) : 0);
    }
    layer.inputs[input] = graph.add_constant(old.name, std::move(tensor), std::move(encoding));
  }
}

/// Gives the nodes from the last layer on their new shapes.
void reshape_tail(Graph& graph, int first, int64_t old_outputs, int64_t outputs) {
  for (Node& node : std::span(graph.nodes).subspan(first)) {
    if (Reshape* reshape = node.as<Reshape>()) {
      const auto axis = std::find(reshape->shape.rbegin(), reshape->shape.rend(), old_outputs);
      if (axis != reshape->shape.rend()) *axis = outputs;
    }
    graph[node.output].shape = within(fmt::format("node '{}' after the last layer", node.name),
                                      [&] { return graph.infer(node.op, node.inputs); });
  }
  if (graph[graph.outputs[0]].size() != outputs) {
    refuse("the model's output is {}, which is not one score for each output of its last layer",
           to_string(graph[graph.outputs[0]].shape));
  }
}

/// `span` is the range of the outputs. Sums of rounding errors in the weights then come to about a
/// 500th of it, and a few inputs are enough to cross it.
float fresh_weight_scale(const Graph& graph, const Node& layer, float span) {
  const Value& weights = graph[layer.inputs[1]];
  const auto inputs = static_cast<float>(extent(weights.shape, 1, weights.shape.size()));
  return span / (4096 * std::sqrt(inputs) * graph[layer.inputs[0]].encoding.scale());
}

/// The same real numbers as `int8`, in the type of `old`.
Encoding in_type_of(const Encoding& old, const Encoding& int8) {
  return {old.dtype, int8.scales, {int8.zero_point() + old.codes().lowest + 128}};
}

/// It has codes below zero, or it would be taken for a ReLU.
Encoding linear_encoding_for(float min, float max) {
  return int8_encoding_for(std::min(min, -max / 64), max);
}

Graph with_new_last_layer(Graph graph, int64_t outputs, const Encoding& encoding,
                          bool keeps_softmax) {
  const int index = last_layer_of(graph);
  const int64_t old_outputs = graph[graph.nodes[index].output].shape.back();
  resize_layer(graph, index, 0, outputs,
               fresh_weight_scale(graph, graph.nodes[index], 255 * encoding.scale()));

  bool is_after_softmax = false;
  for (Node& node : std::span(graph.nodes).subspan(index)) {
    // What the old outputs went through, such as a sigmoid or a scale, does not suit the new ones.
    if (node.is<Unary>() || node.is<Binary>() || (node.is<Softmax>() && !keeps_softmax)) {
      std::erase_if(node.inputs, [&](ValueId id) { return graph[id].is_constant(); });
      if (node.inputs.size() != 1)
        refuse("its last layer is followed by the {} node '{}'", operator_name(graph, node),
               node.name);
      node.op = Identity{};
    }
    is_after_softmax |= node.is<Softmax>();
    Encoding& own = graph[node.output].encoding;
    if (is_after_softmax || !own.is_quantized()) continue;
    node.clamp = {};
    own = in_type_of(own, encoding);
  }
  reshape_tail(graph, index, old_outputs, outputs);
  return normalize(std::move(graph));
}

}  // namespace

int64_t class_count(const Graph& graph) { return graph[graph.outputs[0]].size(); }

Graph with_new_classifier(Graph graph, int64_t classes) {
  return with_new_last_layer(std::move(graph), classes,
                             Encoding::int8(kLogitScale, kLogitZeroPoint), true);
}

Graph with_new_regressor(Graph graph, int64_t outputs, float min, float max) {
  graph = with_new_last_layer(std::move(graph), outputs, linear_encoding_for(min, max), false);
  // The first answer is the middle of the range.
  const Node& layer = graph.nodes[last_layer_of(graph)];
  const double unit =
      double{graph[layer.inputs[0]].encoding.scale()} * graph[layer.inputs[1]].encoding.scale();
  Tensor biases(DType::kInt32, {outputs});
  for (int64_t i = 0; i < outputs; ++i) biases.set(i, (min + max) / 2 / unit);
  graph[layer.inputs[2]].constant = std::make_shared<const Tensor>(std::move(biases));
  return graph;
}

Graph with_output_range(Graph graph, float min, float max) {
  const std::span<Node> tail = std::span(graph.nodes).subspan(last_layer_of(graph));
  const auto only_converts = [](const Node& node) {
    return node.is<Identity>() || node.is<Reshape>();
  };
  const Encoding old = graph[tail[0].output].encoding;
  const float lowest = static_cast<float>(INT8_MIN - old.zero_point()) * old.scale();
  const float highest = lowest + 255 * old.scale();
  const bool is_linear =
      !mask_of(graph, tail[0]) && std::all_of(tail.begin() + 1, tail.end(), only_converts);
  if (!is_linear || (min >= lowest && max <= highest)) return graph;
  const Encoding wider = linear_encoding_for(std::min(min, lowest), std::max(max, highest));
  for (const Node& node : tail) {
    Encoding& own = graph[node.output].encoding;
    if (own.is_quantized()) own = in_type_of(own, wider);
  }
  return graph;
}

Graph with_class_count(Graph graph, int64_t classes) {
  const int index = last_layer_of(graph);
  const int64_t old_classes = class_count(graph);
  const std::vector<float>& scales = graph[graph.nodes[index].inputs[1]].encoding.scales;
  resize_layer(graph, index, std::min(old_classes, classes), classes,
               *std::max_element(scales.begin(), scales.end()));
  reshape_tail(graph, index, old_classes, classes);
  return normalize(std::move(graph));
}

}  // namespace dunnock::training
