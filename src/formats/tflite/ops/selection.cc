// Operators that take indices or conditions, or give indices.
#include "formats/compose/selection.h"

#include <algorithm>

#include "formats/compose/math.h"
#include "formats/tflite/tflite_node.h"

namespace dunnock::tflite {
namespace {

ValueId import_gather(TfliteNode& node) {
  Builder& builder = node.builder;
  const auto& options = node.options<schema::GatherOptions>();
  const int axis = resolve_axis(options.axis(), node.shape(0).size());
  int64_t batch_axes = options.batch_axes();
  if (batch_axes < 0) batch_axes += std::ssize(node.shape(1));
  if (batch_axes == 0) return compose::take(builder, node.input(0), axis, node.input(1));
  if (batch_axes != axis) refuse("batch_dims is supported only where it equals the axis");
  return compose::take_at(builder, node.input(0), compose::unsqueeze(builder, node.input(1), {-1}),
                          batch_axes);
}

ValueId import_gather_nd(TfliteNode& node) {
  return compose::take_at(node.builder, node.input(0), node.input(1));
}

ValueId import_embedding_lookup(TfliteNode& node) {
  return compose::take(node.builder, node.input(1), 0, node.input(0));
}

ValueId import_scatter_nd(TfliteNode& node) {
  Builder& builder = node.builder;
  const ValueId updates = node.real(1);
  const ValueId zeros =
      compose::expand(builder, compose::number_like(builder, updates, 0), node.integers(2));
  return compose::put_at(builder, zeros, node.input(0), updates, {Scatter::kAdd});
}

/// SELECT lays a condition with one axis along the first, and SELECT_V2 broadcasts as NumPy does.
template <bool kBroadcasts>
ValueId import_select(TfliteNode& node) {
  Builder& builder = node.builder;
  Shape shape = node.shape(0);
  if (!kBroadcasts && shape.size() == 1) shape.resize(std::max<size_t>(node.shape(1).size(), 1), 1);
  const ValueId condition = compose::reshape(builder, node.condition(0), shape);
  const ValueId if_true = node.real(1);
  return compose::where(builder, condition, if_true, node.real(2));
}

DType index_type(DType declared) {
  if (declared != DType::kInt32 && declared != DType::kInt64)
    refuse("its indices are {}, but must be int32 or int64", name_of(declared));
  return declared;
}

template <bool kTakesLargest>
ValueId import_arg_extreme(TfliteNode& node) {
  return compose::arg_extreme(node.builder, node.input(0), node.integer(1), kTakesLargest,
                              index_type(node.encoding.dtype));
}

ValueId import_top_k(TfliteNode& node) {
  Builder& builder = node.builder;
  const TopIndices op{resolve_axis(-1, node.shape(0).size()), node.integer(1)};
  const ValueId indices = builder.add(op, {node.input(0)}, Encoding{DType::kInt32});
  return node.results({compose::take_along(builder, node.input(0), -1, indices), indices});
}

ValueId import_one_hot(TfliteNode& node) {
  const ValueId on = node.real(2);
  return compose::one_hot(node.builder, node.input(0), node.options<schema::OneHotOptions>().axis(),
                          node.integer(1), on, node.real(3));
}

}  // namespace

Importers selection_importers() {
  return {
      {"ARG_MAX", import_arg_extreme<true>},
      {"ARG_MIN", import_arg_extreme<false>},
      {"EMBEDDING_LOOKUP", import_embedding_lookup},
      {"GATHER", import_gather},
      {"GATHER_ND", import_gather_nd},
      {"ONE_HOT", import_one_hot},
      {"SCATTER_ND", import_scatter_nd},
      {"SELECT", import_select<false>},
      {"SELECT_V2", import_select<true>},
      {"TOPK_V2", import_top_k},
  };
}

}  // namespace dunnock::tflite
