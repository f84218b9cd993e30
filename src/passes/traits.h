// Questions that several passes ask about nodes and values.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace dunnock {

inline bool is_float32(const Value& value) { return value.encoding.dtype == DType::kFloat32; }

/// int8 codes with one scale, which is what the operators of back ends take.
inline bool is_int8(const Value& value) {
  return value.encoding.dtype == DType::kInt8 && value.encoding.scales.size() == 1;
}

inline bool has_weights(const Node& node) { return node.is<Conv>() || node.is<Dense>(); }

/// How many inputs come before its weights and bias, if it has any.
inline size_t operand_count(const Node& node) { return has_weights(node) ? 1 : node.inputs.size(); }

/// Whether it has no scale, one, or one for each index on axis 0.
inline bool is_scaled_by_row(const Value& weights) { return weights.encoding.is_scaled_by_row(); }

/// Whether a quantized Conv or Dense can take the weights as they are.
inline bool has_int8_rows(const Value& weights) {
  return weights.is_quantized() && weights.encoding.dtype == DType::kInt8 &&
         is_scaled_by_row(weights);
}

/// Identity nodes from float32 to int8, and back. `node` may be null.
bool is_quantize(const Graph& graph, const Node* node);
bool is_dequantize(const Graph& graph, const Node* node);

/// Whether each result is one of the values of its only input, or padding. A rising function of the
/// values, such as quantizing, may then come before the node or after it.
bool selects_values(const Node& node);

/// That of a Unary or a Binary. Any other node is gentle.
FunctionFacts::Kind kind_of_function(const Node& node);

/// Whether the node looks up rows of a constant table of features. Shorter rows are such things as
/// anchors, which gain little from shrinking.
bool is_embedding(const Graph& graph, const Node& node);

/// Whether it neither clamps nor changes the encoding.
bool is_plain(const Graph& graph, const Node& node);

/// The clamp that does `first` and then `second`.
Clamp composed(const Clamp& first, const Clamp& second);

inline Tensor float_values(const Value& constant) {
  return dequantized(*constant.constant, constant.encoding);
}

/// The real value of a constant with one element.
std::optional<double> scalar_of(const Value& value);

/// By ValueId, the shapes at another batch size if the batch is free, and else the graph's own. An
/// axis of size 1 can be moved or dropped only if it has size 1 here too.
std::vector<Shape> shapes_at_another_batch(const Graph& graph);

}  // namespace dunnock
