#include "mcu/device_graph.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "graph/state.h"

namespace dunnock::mcu {
namespace {

/// Far beyond any microcontroller, and well within the kernels' 32-bit indices.
constexpr int64_t kMostTensorBytes = 64 << 20;

bool is_dropped_edge(const Value& outer, const Value& inner) {
  return !outer.is_quantized() && !inner.is_constant() &&
         (inner.is_quantized() || outer.encoding.dtype == DType::kFloat16);
}

/// Moves each input past its one reader, if that is a node for which `is_edge` holds.
template <typename IsEdge>
void drop_input_edges(Graph& graph, IsEdge&& is_edge) {
  const Uses uses(graph);
  for (ValueId& input : std::span(graph.inputs).first(given_inputs(graph).size())) {
    const int reader = uses.sole_reader(input);
    if (reader == Uses::kNone || !is_edge(graph.nodes[reader])) continue;
    const ValueId inner = graph.nodes[reader].output;
    graph[inner].name = graph[input].name;
    input = inner;
  }
  std::erase_if(graph.nodes, [&](const Node& node) {
    return std::ranges::find(graph.inputs, node.output) != graph.inputs.end();
  });
}

/// A clamp on an edge is part of the model unless the codes imply it.
bool only_converts(const Graph& graph, const Node& node, ValueId inner) {
  const Encoding& encoding = graph[inner].encoding;
  const bool is_implied = inner == node.output && encoding.is_quantized() &&
                          encoding.codes(node.clamp) == encoding.codes();
  return node.is<Identity>() && (node.clamp.is_open() || is_implied);
}

void drop_output_edges(Graph& graph) {
  const Uses uses(graph);
  std::vector<bool> is_dropped(graph.values.size());
  for (ValueId& output : std::span(graph.outputs).first(given_outputs(graph).size())) {
    if (uses.writer[output] == Uses::kNone || !uses.readers[output].empty()) continue;
    const Node& node = graph.nodes[uses.writer[output]];
    const ValueId inner = node.inputs[0];
    if (!only_converts(graph, node, inner) || !is_dropped_edge(graph[output], graph[inner]))
      continue;
    if (uses.writer[inner] != Uses::kNone) graph[inner].name = graph[output].name;
    is_dropped[std::exchange(output, inner)] = true;
  }
  std::erase_if(graph.nodes, [&](const Node& node) { return is_dropped[node.output]; });
}

bool keeps_codes(const Graph& graph, const Node& node) {
  return node.clamp.is_open() && graph[node.inputs[0]].encoding == graph[node.output].encoding;
}

bool turns_channels_last(const Node& node) { return node.op == Op(Transpose{{0, 2, 3, 1}}); }

/// By turning its input channels last, or by giving it four axes.
bool only_makes_image(const Graph& graph, const Node& node) {
  const bool reshapes = node.is<Reshape>() && graph[node.output].shape.size() == 4;
  return (reshapes || turns_channels_last(node)) && keeps_codes(graph, node);
}

void turn_inputs_in_two_steps(Graph& graph) {
  const Uses uses(graph);
  const size_t count = graph.nodes.size();
  for (const ValueId input : graph.inputs) {
    const int reader = uses.sole_reader(input);
    if (reader == Uses::kNone || !turns_channels_last(graph.nodes[reader])) continue;
    const ImageShape image = ImageShape::of(graph[input].shape, Layout::kChannelsFirst);
    if (image.batch != 1 || image.height == 1 || image.channels == 1) continue;
    const ValueId lines =
        graph.add_node(graph.nodes[reader].name + ".planes", Transpose{{0, 2, 1, 3}}, {input});
    graph.nodes[reader].inputs = {lines};
    graph.nodes[reader].op = Transpose{{0, 1, 3, 2}};
  }
  std::rotate(graph.nodes.begin(), graph.nodes.begin() + count, graph.nodes.end());
}

void check_rows_input(const Graph& graph) {
  constexpr std::string_view kRule =
      "only a model whose one input is one image can read it by rows";
  if (graph.inputs.size() != 1)
    refuse("{}, but this one has {} inputs", kRule, graph.inputs.size());
  const Shape& shape = graph[graph.inputs[0]].shape;
  if (shape.size() != 4 || shape[0] != 1) {
    refuse("{}, but this one has an input of the shape {}", kRule, to_string(shape));
  }
}

/// Makes the results of ArgMax and ArgMin int32, through the reshapes and casts after them.
/// Returns those values.
std::vector<bool> narrow_indices(Graph& graph) {
  std::vector<bool> is_index(graph.values.size());
  for (Node& node : graph.nodes) {
    Value& output = graph[node.output];
    const bool passes_on = is_index[node.inputs[0]] && node.clamp.is_open() &&
                           output.is_plain_integer() && size_of(output.encoding.dtype) >= 4 &&
                           (node.is<Reshape>() || node.is<Identity>());
    if (!node.is<TopIndices>() && !passes_on) continue;
    if (passes_on) node.op = Reshape{output.shape};
    output.encoding = {DType::kInt32};
    is_index[node.output] = true;
  }
  return is_index;
}

void check_types(const Graph& graph, const std::vector<bool>& is_index) {
  const auto check = [&](ValueId id, bool takes_uint8) {
    const Value& value = graph[id];
    const DType dtype = value.encoding.dtype;
    const bool is_code = dtype == DType::kInt8 || (takes_uint8 && dtype == DType::kUint8);
    if (!value.is_constant() && !(value.is_quantized() ? is_code : dtype == DType::kFloat32)) {
      refuse("the tensor '{}' is {}, but firmware computes in float32 and quantized int8",
             value.name, to_string(value.encoding));
    }
    if (value.bytes() > kMostTensorBytes) {
      refuse("the tensor '{}' has {} bytes, but firmware takes none above {}", value.name,
             value.bytes(), kMostTensorBytes);
    }
    if (value.size() == 0)
      refuse("the tensor '{}' is empty, which firmware cannot hold", value.name);
  };
  for (const ValueId input : graph.inputs) check(input, true);
  for (const Node& node : graph.nodes) {
    if (is_index[node.output] && node.is<Reshape>()) continue;
    for (const ValueId input : node.inputs) check(input, node.is<Identity>());
    if (!is_index[node.output]) check(node.output, node.is<Identity>());
  }
}

}  // namespace

Graph device_graph(Graph model, bool input_by_rows) {
  drop_input_edges(model, [&](const Node& node) {
    return only_converts(model, node, node.output) &&
           is_dropped_edge(model[node.inputs[0]], model[node.output]);
  });
  drop_output_edges(model);
  if (input_by_rows) {
    drop_input_edges(model, [&](const Node& node) { return only_makes_image(model, node); });
    check_rows_input(model);
  } else {
    turn_inputs_in_two_steps(model);
  }
  const Uses uses(model);
  // State is overwritten when a run ends, so no output may be a view of it.
  const auto is_state_view = [&](ValueId id) {
    while (uses.writer[id] != Uses::kNone && is_view(model, model.nodes[uses.writer[id]]))
      id = model.nodes[uses.writer[id]].inputs[0];
    return std::ranges::count(state_inputs(model), id) > 0;
  };
  for (ValueId& output : model.outputs) {
    if (uses.writer[output] == Uses::kNone || is_state_view(output))
      output = model.add_node(model[output].name, Identity{}, {output});
  }
  check_types(model, narrow_indices(model));
  return model;
}

bool is_view(const Graph& graph, const Node& node) {
  return node.is<Reshape>() && !graph[node.inputs[0]].is_constant() && keeps_codes(graph, node);
}

bool interleaves_planes(const Graph& graph, const Uses& uses, const Node& node) {
  const Value& input = graph[node.inputs[0]];
  return node.op == Op(Transpose{{0, 2, 1, 3}}) && keeps_codes(graph, node) &&
         input.shape[0] == 1 && !input.is_constant() &&
         uses.writer[node.inputs[0]] == Uses::kNone &&
         uses.sole_reader(node.inputs[0]) != Uses::kNone;
}

}  // namespace dunnock::mcu
