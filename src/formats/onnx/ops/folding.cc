// Operators that exporters use for shapes and masks. They have no node in the graph, and are
// computed here.
#include <cmath>
#include <functional>

#include "formats/compose/math.h"
#include "formats/constants.h"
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

ValueId import_reduce_product(OnnxNode& node) {
  return compose::product(node.builder, node.constant(0), reduced_axes(node),
                          node.flag("keepdims", true));
}

/// Applies a function to each element of the first `count` inputs, broadcast together.
ValueId fold_elements(OnnxNode& node, size_t count, DType dtype,
                      const std::function<double(std::span<const double>)>& function) {
  Shape shape;
  for (size_t i = 0; i < count; ++i) shape = broadcast(shape, node.tensor(i).shape());
  expect_foldable(shape);
  std::vector<double> arguments(element_count(shape) * count);
  for (size_t i = 0; i < count; ++i) {
    const std::vector<double> values = reals_of(node.builder[node.input(i)]);
    StridedView::broadcast(node.shape(i), shape).for_each([&](int64_t to, int64_t from) {
      arguments[to * count + i] = values[from];
    });
  }
  Tensor result(dtype, shape);
  for (int64_t i = 0; i < result.size(); ++i)
    result.set(i, function({&arguments[i * count], count}));
  return node.builder.constant(std::move(result));
}

template <typename Predicate>
ValueId import_predicate(OnnxNode& node) {
  return fold_elements(node, 2, DType::kBool, [](auto x) { return Predicate()(x[0], x[1]); });
}

ValueId import_not(OnnxNode& node) {
  return fold_elements(node, 1, DType::kBool, [](auto x) { return x[0] == 0; });
}

ValueId import_where(OnnxNode& node) {
  if (!node.builder[node.input(1)].is_constant() || !node.builder[node.input(2)].is_constant()) {
    return compose::select(node.builder, node.constant(0), node.operand(1), node.operand(2));
  }
  return fold_elements(node, 3, node.dtype(1), [](auto x) { return x[0] != 0 ? x[1] : x[2]; });
}

/// PyTorch's older exporter writes this for a squeeze, where it does not know the size.
ValueId import_if(OnnxNode& node) {
  const char* branch = node.number(0) != 0 ? "then_branch" : "else_branch";
  return node.results(node.import_branch(*node.attribute<Subgraph>(branch)));
}

ValueId import_triangle(OnnxNode& node) {
  const Value& input = node.builder[node.constant(0)];
  const int64_t rows = input.shape[resolve_axis(-2, input.shape.size())];
  const int64_t columns = input.shape.back();
  const double diagonal = node.has(1) ? node.number(1) : 0;
  const bool is_upper = node.flag("upper", true);
  Tensor result =
      is_real_constant(input) ? dequantized(*input.constant, input.encoding) : *input.constant;
  for (int64_t i = 0; i < result.size(); ++i) {
    const auto offset = static_cast<double>(i % columns - i / columns % rows);
    if (is_upper ? offset < diagonal : offset > diagonal) result.set(i, 0);
  }
  return node.builder.constant(std::move(result));
}

ValueId import_mod(OnnxNode& node) {
  const bool has_dividend_sign = node.flag("fmod");
  return fold_elements(node, 2, node.dtype(0), [=](auto x) {
    const double rest = std::fmod(x[0], x[1]);
    return has_dividend_sign || rest * x[1] >= 0 ? rest : rest + x[1];
  });
}

}  // namespace

Importers folding_importers() {
  return {
      {"And", import_predicate<std::logical_and<>>},
      {"Constant", import_constant},
      {"ConstantOfShape", import_constant_of_shape},
      {"Equal", import_predicate<std::equal_to<>>},
      {"Greater", import_predicate<std::greater<>>},
      {"GreaterOrEqual", import_predicate<std::greater_equal<>>},
      {"If", import_if},
      {"Less", import_predicate<std::less<>>},
      {"LessOrEqual", import_predicate<std::less_equal<>>},
      {"Mod", import_mod},
      {"Not", import_not},
      {"Or", import_predicate<std::logical_or<>>},
      {"Range", import_range},
      {"ReduceProd", import_reduce_product},
      {"Shape", import_shape},
      {"Size", import_size},
      {"Trilu", import_triangle},
      {"Where", import_where},
  };
}

}  // namespace dunnock::onnx
