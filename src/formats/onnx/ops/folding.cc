// Operators that exporters use for shapes. They have no node in the graph, and are
// computed here.
#include "formats/compose/math.h"
#include "formats/onnx/onnx_node.h"

namespace dunnock::onnx {
namespace {

template <typename T>
ValueId list_constant(Builder& builder, const std::vector<T>& values) {
  return builder.constant(Tensor({std::ssize(values)}, values));
}

ValueId import_constant(OnnxNode& node) {
  Builder& builder = node.builder;
  if (node.has_attribute("value_float"))
    return builder.scalar(node.attribute<float>("value_float"));
  if (node.has_attribute("value_floats")) {
    return list_constant(builder, node.attribute<std::vector<float>>("value_floats"));
  }
  if (node.has_attribute("value_int")) {
    return builder.constant(Tensor(Shape{}, std::vector{node.attribute<int64_t>("value_int")}));
  }
  if (node.has_attribute("value_ints")) {
    return list_constant(builder, node.attribute<std::vector<int64_t>>("value_ints"));
  }
  return add_constant(builder, node.attribute<TensorProto>("value"));
}

ValueId import_constant_of_shape(OnnxNode& node) {
  Builder& builder = node.builder;
  const ValueId value = node.has_attribute("value")
                            ? add_constant(builder, node.attribute<TensorProto>("value"))
                            : builder.scalar(0);
  return compose::expand(builder, compose::reshape(builder, value, {}), node.integers(0));
}

ValueId import_shape(OnnxNode& node) {
  return compose::slice(node.builder, list_constant(node.builder, node.shape(0)), 0,
                        node.attribute<int64_t>("start", 0),
                        node.attribute<int64_t>("end", INT64_MAX));
}

ValueId import_size(OnnxNode& node) {
  return node.builder.constant(Tensor(Shape{}, std::vector{element_count(node.shape(0))}));
}

ValueId import_range(OnnxNode& node) {
  return compose::range(node.builder, node.dtype(0), node.number(0), node.number(1),
                        node.number(2));
}

/// PyTorch's older exporter writes this for a squeeze, where it does not know the size.
ValueId import_if(OnnxNode& node) {
  const char* branch = node.number(0) != 0 ? "then_branch" : "else_branch";
  return node.results(node.import_subgraph(*node.attribute<Subgraph>(branch), {}));
}

ValueId import_eye_like(OnnxNode& node) {
  const Shape shape = node.shape(0);
  if (shape.size() != 2) refuse("its input {} must be a matrix", to_string(shape));
  expect_foldable(shape);
  const int64_t diagonal = node.attribute<int64_t>("k", 0);
  Tensor eye(
      node.has_attribute("dtype") ? dtype_of_code(node.attribute<int64_t>("dtype")) : node.dtype(0),
      shape);
  for (int64_t i = 0; i < eye.size(); ++i)
    eye.set(i, i % shape[1] - i / shape[1] == diagonal ? 1 : 0);
  return node.builder.constant(std::move(eye));
}

}  // namespace

Importers folding_importers() {
  return {
      {"Constant", import_constant}, {"ConstantOfShape", import_constant_of_shape},
      {"EyeLike", import_eye_like},  {"If", import_if},
      {"Range", import_range},       {"Shape", import_shape},
      {"Size", import_size},
  };
}

}  // namespace dunnock::onnx
