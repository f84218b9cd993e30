#include "formats/onnx/clipped_lstm.h"

#include <algorithm>

namespace dunnock::onnx {

GraphProto ClippedLstm::body() const {
  const auto own = [&](const char* name) { return prefix + name; };
  const auto declared = [&](const char* name) {
    return ValueInfoProto{own(name), code_of(DType::kFloat32)};
  };
  return {
      .nodes = {{"Unsqueeze", {own("/x"), first_axis}, {own("/step")}},
                {"LSTM",
                 {own("/step"), input_weights, hidden_weights, bias, "", own(""), own("/c")},
                 {"", own("/next_h"), own("/unclipped")},
                 {{"hidden_size", units}}},
                {"Clip", {own("/unclipped"), least, greatest}, {own("/next_c")}},
                {"Identity", {own("/next_h")}, {own("/y")}}},
      .inputs = {declared(""), declared("/c"), declared("/x")},
      .outputs = {declared("/next_h"), declared("/next_c"), declared("/y")},
  };
}

std::optional<ClippedLstm> ClippedLstm::of(const GraphProto& body) {
  const std::vector<NodeProto>& nodes = body.nodes;
  if (nodes.size() != 4 || body.inputs.empty() || !body.initializers.empty() ||
      nodes[0].inputs.size() != 2 || nodes[1].inputs.size() != 7 || nodes[2].inputs.size() != 3) {
    return std::nullopt;
  }
  const ClippedLstm lstm{body.inputs[0].name, 0,
                         nodes[1].inputs[1],  nodes[1].inputs[2],
                         nodes[1].inputs[3],  nodes[0].inputs[1],
                         nodes[2].inputs[1],  nodes[2].inputs[2]};
  const GraphProto expected = lstm.body();
  const auto same_node = [](const NodeProto& a, const NodeProto& b) {
    const auto same_key = [](const auto& x, const auto& y) { return x.first == y.first; };
    return a.type == b.type && a.domain == b.domain && a.inputs == b.inputs &&
           a.outputs == b.outputs && std::ranges::equal(a.attributes, b.attributes, same_key);
  };
  const auto same_name = [](const auto& a, const auto& b) { return a.name == b.name; };
  const bool is_same = std::ranges::equal(nodes, expected.nodes, same_node) &&
                       std::ranges::equal(body.inputs, expected.inputs, same_name) &&
                       std::ranges::equal(body.outputs, expected.outputs, same_name);
  return is_same ? std::optional(lstm) : std::nullopt;
}

}  // namespace dunnock::onnx
