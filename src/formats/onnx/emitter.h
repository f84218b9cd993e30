#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/encoding.h"
#include "formats/onnx/proto.h"
#include "graph/graph.h"

namespace dunnock::onnx {

/// Hands out each name once.
class Names {
 public:
  /// The name, with a number after it if it is taken.
  std::string claim(const std::string& wanted);

 private:
  std::unordered_map<std::string, int> claims_;
};

/// Appends nodes and initializers to a model. Tensors go by their names.
class Emitter {
 public:
  explicit Emitter(int64_t opset) { model.opset = opset; }

  /// Returns the output, which has a short name until the caller gives it another.
  std::string node(std::string_view type, std::vector<std::string> inputs,
                   Attributes attributes = {});

  std::string initializer(const std::string& name, std::shared_ptr<const Tensor> tensor,
                          bool is_four_bit = false);
  /// A scale, a bound or a shape. Equal ones are stored once.
  std::string literal(Tensor tensor);
  std::string integers(const std::vector<int64_t>& values);
  std::string scalar(double value, DType dtype);

  /// From the stored elements to float32, and back. For float32 itself they add no node.
  std::string to_float(const std::string& stored, const Encoding& encoding);
  std::string value_to_float(const std::string& stored, const Value& value);
  std::string from_float(const std::string& real, const Encoding& encoding);

  ModelProto model;
  Names tensor_names;

 private:
  std::string quantization_node(std::string_view type, const std::string& input,
                                const Encoding& encoding);

  std::map<std::tuple<DType, Shape, std::string>, std::string> literals_;
};

/// Emits a node's operator, without its clamp, on inputs of the type `dtype`. Returns its output.
std::string emit_operator(Emitter& emitter, const Graph& graph, const Node& node,
                          std::vector<std::string> inputs, DType dtype);

/// The oldest opset that we write in which the graph can be stated.
int64_t opset_for(const Graph& graph);

}  // namespace dunnock::onnx
