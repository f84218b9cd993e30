// Operators that take indices or conditions, or give indices.
#include "formats/compose/selection.h"

#include "formats/compose/math.h"
#include "formats/constants.h"
#include "formats/onnx/onnx_node.h"

namespace dunnock::onnx {
namespace {

int64_t stated_axis(const OnnxNode& node) { return node.attribute<int64_t>("axis", 0); }

ValueId import_gather(OnnxNode& node) {
  return compose::take(node.builder, node.input(0), stated_axis(node), node.input(1));
}

ValueId import_gather_elements(OnnxNode& node) {
  return compose::take_along(node.builder, node.input(0), stated_axis(node), node.input(1));
}

ValueId import_gather_nd(OnnxNode& node) {
  return compose::take_at(node.builder, node.input(0), node.input(1),
                          node.attribute<int64_t>("batch_dims", 0));
}

ValueId import_feature_extractor(OnnxNode& node) {
  Builder& builder = node.builder;
  const ValueId indices = compose::reshape(builder, node.input(1), {-1});
  const ValueId taken = compose::take(builder, node.input(0), -1, indices);
  return builder.rank(taken) == 1 ? compose::unsqueeze(builder, taken, {0}) : taken;
}

Scatter stated_scatter(const OnnxNode& node) {
  node.expect_same_type(0, 2);
  return {node.choice<Scatter::Merge>("reduction", {{"none", Scatter::kReplace},
                                                    {"add", Scatter::kAdd},
                                                    {"mul", Scatter::kMul},
                                                    {"max", Scatter::kMax},
                                                    {"min", Scatter::kMin}})};
}

ValueId import_scatter_elements(OnnxNode& node) {
  return compose::put_along(node.builder, node.numbers(0), stated_axis(node), node.input(1),
                            node.numbers(2), stated_scatter(node));
}

ValueId import_scatter_nd(OnnxNode& node) {
  return compose::put_at(node.builder, node.numbers(0), node.input(1), node.numbers(2),
                         stated_scatter(node));
}

ValueId import_where(OnnxNode& node) {
  node.expect_same_type(1, 2);
  return compose::where(node.builder, node.condition(0), node.numbers(1), node.numbers(2));
}

/// The indices at which a constant is not 0.
std::vector<int64_t> true_cells(const OnnxNode& node, size_t index) {
  const std::vector<double> values = reals_of(node.builder[node.constant(index)]);
  std::vector<int64_t> cells;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] != 0) cells.push_back(i);
  }
  return cells;
}

ValueId import_compress(OnnxNode& node) {
  const std::vector<int64_t> cells = true_cells(node, 1);
  const ValueId x = node.has_attribute("axis")
                        ? node.input(0)
                        : compose::reshape(node.builder, node.input(0), {-1});
  return compose::gather(node.builder, x, stated_axis(node), cells, {std::ssize(cells)});
}

ValueId import_non_zero(OnnxNode& node) {
  const std::vector<int64_t> cells = true_cells(node, 0);
  const Shape shape = node.shape(0);
  std::vector<int64_t> indices;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t stride = extent(shape, axis + 1, shape.size());
    for (const int64_t cell : cells) indices.push_back(cell / stride % shape[axis]);
  }
  return node.builder.constant(Tensor({std::ssize(shape), std::ssize(cells)}, indices));
}

template <bool kTakesLargest>
ValueId import_arg_extreme(OnnxNode& node) {
  Builder& builder = node.builder;
  const int64_t axis = stated_axis(node);
  const bool takes_last = node.flag("select_last_index");
  ValueId x = node.input(0);
  if (takes_last) x = compose::reversed(builder, x, axis);
  ValueId index = compose::arg_extreme(builder, x, axis, kTakesLargest);
  if (takes_last) {
    const int64_t size = node.shape(0)[resolve_axis(axis, builder.rank(x))];
    const ValueId last = compose::number_like(builder, index, static_cast<double>(size - 1));
    index = compose::apply(builder, Binary::kSub, last, index);
  }
  return node.flag("keepdims", true) ? compose::unsqueeze(builder, index, {axis}) : index;
}

ValueId import_top_k(OnnxNode& node) {
  Builder& builder = node.builder;
  const int axis = resolve_axis(node.attribute<int64_t>("axis", -1), node.shape(0).size());
  const TopIndices op{axis, node.has(1) ? node.integer(1) : node.attribute<int64_t>("k"),
                      node.flag("largest", true)};
  const ValueId indices = builder.add(op, {node.input(0)});
  return node.results({compose::take_along(builder, node.input(0), axis, indices), indices});
}

ValueId import_one_hot(OnnxNode& node) {
  Builder& builder = node.builder;
  const double depth = node.number(1);
  if (!(depth >= 1 && depth <= kMaxFoldedElements)) refuse("its depth is {}", depth);
  ValueId indices = compose::cast(builder, node.numbers(0), DType::kInt64);
  const ValueId is_negative =
      compose::apply(builder, Binary::kLess, indices, compose::number_like(builder, indices, 0));
  const ValueId from_end =
      compose::apply(builder, Binary::kAdd, indices, compose::number_like(builder, indices, depth));
  indices = compose::where(builder, is_negative, from_end, indices);
  const ValueId off = compose::gather(builder, node.numbers(2), 0, {0}, {});
  const ValueId on = compose::gather(builder, node.numbers(2), 0, {1}, {});
  return compose::one_hot(builder, indices, node.attribute<int64_t>("axis", -1),
                          static_cast<int64_t>(depth), on, off);
}

ValueId import_hardmax(OnnxNode& node) {
  Builder& builder = node.builder;
  Shape shape = node.shape(0);
  const int axis =
      resolve_axis(node.attribute<int64_t>("axis", node.opset < 13 ? 1 : -1), shape.size());
  if (node.opset < 13) shape = {extent(shape, 0, axis), extent(shape, axis, shape.size())};
  const int ranked = node.opset < 13 ? 1 : axis;
  const ValueId index = compose::arg_extreme(
      builder, compose::reshape(builder, node.operand(0), shape), ranked, true);
  const ValueId on = builder.scalar(1);
  const ValueId marks =
      compose::one_hot(builder, index, ranked, shape[ranked], on, builder.scalar(0));
  return compose::reshape(builder, marks, node.shape(0));
}

ValueId import_triangle(OnnxNode& node) {
  Builder& builder = node.builder;
  const Shape shape = node.shape(0);
  const int64_t rows = shape[resolve_axis(-2, shape.size())];
  const int64_t diagonal =
      node.has(1) ? std::clamp(node.integer(1), -kMaxElements, kMaxElements) : 0;
  const bool is_upper = node.flag("upper", true);
  const ValueId lower =
      compose::lower_triangle(builder, rows, shape.back(), diagonal - (is_upper ? 1 : 0));
  const ValueId x = node.numbers(0);
  const ValueId zero = compose::number_like(builder, x, 0);
  return is_upper ? compose::where(builder, lower, zero, x)
                  : compose::where(builder, lower, x, zero);
}

}  // namespace

Importers selection_importers() {
  return {
      {"ArgMax", import_arg_extreme<true>},
      {"ArgMin", import_arg_extreme<false>},
      {"Compress", import_compress},
      {"Gather", import_gather},
      {"GatherElements", import_gather_elements},
      {"GatherND", import_gather_nd},
      {"Hardmax", import_hardmax},
      {"NonZero", import_non_zero},
      {"OneHot", import_one_hot},
      {"Scatter", import_scatter_elements},
      {"ScatterElements", import_scatter_elements},
      {"ScatterND", import_scatter_nd},
      {"TopK", import_top_k},
      {"Trilu", import_triangle},
      {"Where", import_where},
      {"ai.onnx.ml.ArrayFeatureExtractor", import_feature_extractor},
  };
}

}  // namespace dunnock::onnx
