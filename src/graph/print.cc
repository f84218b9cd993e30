#include "graph/print.h"

#include <fmt/core.h>

namespace dunnock {
namespace {

std::string type_text(const Value& value) {
  return to_string(value.encoding) + to_string(value.shape);
}

std::string operand_text(const Value& value) {
  return value.is_constant() ? type_text(value) : "%" + value.name;
}

}  // namespace

std::string_view operator_name(const Graph& graph, const Node& node) {
  if (node.is<Identity>()) {
    const Encoding& from = graph[node.inputs[0]].encoding;
    const Encoding& to = graph[node.output].encoding;
    if (from.is_quantized() != to.is_quantized())
      return to.is_quantized() ? "Quantize" : "Dequantize";
    if (!node.clamp.is_open()) return node.clamp == Clamp{.min = 0} ? "Relu" : "Clip";
    if (from != to) return to.is_quantized() ? "Requantize" : "Cast";
  }
  return std::visit([](const auto& op) { return op.name(); }, node.op);
}

std::string describe(const Graph& graph, const Node& node) {
  std::string text(operator_name(graph, node));
  const std::string attributes = std::visit([](const auto& op) { return op.describe(); }, node.op);
  if (!attributes.empty()) text += " " + attributes;
  if (!node.clamp.is_open() && text != "Relu")
    text += fmt::format(" clamp={},{}", node.clamp.min, node.clamp.max);
  return text;
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (const ValueId input : graph.inputs) {
    text += fmt::format("input %{}: {}\n", graph[input].name, type_text(graph[input]));
  }
  for (const Node& node : graph.nodes) {
    std::string operands;
    for (const ValueId input : node.inputs)
      operands += (operands.empty() ? "" : ", ") + operand_text(graph[input]);
    const Value& output = graph[node.output];
    text += fmt::format("%{}: {} = {} ({})\n", output.name, type_text(output),
                        describe(graph, node), operands);
  }
  for (const ValueId output : graph.outputs)
    text += fmt::format("output %{}\n", graph[output].name);
  return text;
}

}  // namespace dunnock
