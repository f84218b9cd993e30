// Reductions, and the normalizations that are made of them.
#include <cfloat>

#include "formats/compose/math.h"
#include "formats/onnx/onnx_node.h"

namespace dunnock::onnx {
namespace {

std::vector<int64_t> reduced_axes(const OnnxNode& node) {
  std::vector<int64_t> axes = node.list("axes", 1);
  const size_t rank = node.shape(0).size();
  if (!axes.empty() || rank == 0 || node.flag("noop_with_empty_axes")) return axes;
  return compose::axes_from(0, rank);
}

ValueId reduce_as_stated(OnnxNode& node, ValueId x, Reduction reduction) {
  return compose::reduce(node.builder, x, reduction, reduced_axes(node),
                         node.flag("keepdims", true));
}

template <Reduction kReduction>
ValueId import_reduce(OnnxNode& node) {
  if (node.dtype(0) != DType::kBool) return reduce_as_stated(node, node.numbers(0), kReduction);
  return compose::reduce_bools(node.builder, node.input(0), kReduction == Reduction::kMin,
                               reduced_axes(node), node.flag("keepdims", true));
}

ValueId import_reduce_product(OnnxNode& node) {
  return compose::product(node.builder, node.numbers(0), reduced_axes(node),
                          node.flag("keepdims", true));
}

ValueId import_reduce_log_sum(OnnxNode& node) {
  return compose::apply(node.builder, Unary::kLog,
                        reduce_as_stated(node, node.operand(0), Reduction::kSum));
}

ValueId import_reduce_log_sum_exp(OnnxNode& node) {
  using compose::apply;
  Builder& builder = node.builder;
  // Bounded, so that a row of infinities does not give NaN.
  const ValueId largest = builder.add(
      Identity{}, {compose::reduce(builder, node.operand(0), Reduction::kMax, reduced_axes(node))},
      std::nullopt, {-FLT_MAX, FLT_MAX});
  const ValueId terms =
      apply(builder, Unary::kExp, apply(builder, Binary::kSub, node.operand(0), largest));
  const ValueId rest = apply(builder, Unary::kLog, reduce_as_stated(node, terms, Reduction::kSum));
  return apply(builder, Binary::kAdd, rest,
               compose::reshape(builder, largest, builder.shape(rest)));
}

ValueId import_cumulative_sum(OnnxNode& node) {
  return compose::running_sum(node.builder, node.numbers(0), node.integer(1),
                              node.flag("exclusive"), node.flag("reverse"));
}

ValueId import_reduce_l1(OnnxNode& node) {
  return reduce_as_stated(node, compose::apply(node.builder, Unary::kAbs, node.numbers(0)),
                          Reduction::kSum);
}

ValueId import_reduce_sum_square(OnnxNode& node) {
  return reduce_as_stated(node, compose::square(node.builder, node.numbers(0)), Reduction::kSum);
}

ValueId import_reduce_l2(OnnxNode& node) {
  return compose::apply(node.builder, Unary::kSqrt, import_reduce_sum_square(node));
}

/// Before opset 13, a softmax spans all axes from its own on.
compose::Integers softmax_axes(const OnnxNode& node) {
  const Shape shape = node.shape(0);
  if (node.opset >= 13) return {resolve_axis(node.attribute<int64_t>("axis", -1), shape.size())};
  compose::Integers axes = compose::axes_from(node.attribute<int64_t>("axis", 1), shape.size());
  while (axes.size() > 1 && shape[axes.back()] == 1) axes.pop_back();
  return axes;
}

ValueId import_softmax(OnnxNode& node) {
  Builder& builder = node.builder;
  const compose::Integers axes = softmax_axes(node);
  const Softmax op{static_cast<int>(axes[0])};
  if (axes.size() == 1) return builder.add(op, {node.operand(0)});
  Shape rows = node.shape(0);
  rows.resize(op.axis);
  rows.push_back(-1);
  const ValueId flat = builder.add(op, {compose::reshape(builder, node.operand(0), rows)});
  return compose::reshape(builder, flat, node.shape(0));
}

ValueId import_log_softmax(OnnxNode& node) {
  return compose::log_softmax(node.builder, node.operand(0), softmax_axes(node));
}

float epsilon(const OnnxNode& node) { return node.attribute<float>("epsilon", 1e-5F); }

/// An input with a value for each channel, shaped to broadcast with input 0.
ValueId per_channel(OnnxNode& node, size_t index) {
  Shape shape = node.shape(index);
  const Shape input = node.shape(0);
  if (input.size() < 2 || shape.empty() || shape[0] != input[1] || shape.size() >= input.size()) {
    refuse("its input {} has the shape {}, which does not fit the channels of {}", index,
           to_string(shape), to_string(input));
  }
  shape.resize(input.size() - 1, 1);
  return compose::reshape(node.builder, node.operand(index), shape);
}

ValueId scale_and_shift(Builder& builder, ValueId x, ValueId scale, ValueId shift) {
  return compose::apply(builder, Binary::kAdd, compose::apply(builder, Binary::kMul, x, scale),
                        shift);
}

ValueId import_batch_norm(OnnxNode& node) {
  using compose::apply;
  Builder& builder = node.builder;
  if (node.flag("training_mode") || node.proto.outputs.size() > 1) {
    refuse("it is in training mode; export the model after model.eval()");
  }
  const ValueId scale = per_channel(node, 1);
  const ValueId bias = per_channel(node, 2);
  const ValueId mean = per_channel(node, 3);
  const ValueId variance = per_channel(node, 4);
  const ValueId padded = apply(builder, Binary::kAdd, variance, builder.scalar(epsilon(node)));
  const ValueId factor = apply(builder, Binary::kDiv, scale, apply(builder, Unary::kSqrt, padded));
  const ValueId shift =
      apply(builder, Binary::kSub, bias, apply(builder, Binary::kMul, mean, factor));
  return scale_and_shift(builder, node.operand(0), factor, shift);
}

ValueId import_instance_norm(OnnxNode& node) {
  const ValueId scale = per_channel(node, 1);
  const ValueId bias = per_channel(node, 2);
  const ValueId x = compose::standardize(
      node.builder, node.operand(0), compose::axes_from(2, node.shape(0).size()), epsilon(node));
  return scale_and_shift(node.builder, x, scale, bias);
}

ValueId import_group_norm(OnnxNode& node) {
  Builder& builder = node.builder;
  const ValueId scale = per_channel(node, 1);
  const ValueId bias = per_channel(node, 2);
  const Shape shape = node.shape(0);
  const ValueId groups = compose::reshape(builder, node.operand(0),
                                          {shape[0], node.attribute<int64_t>("num_groups"), -1});
  const ValueId x = compose::standardize(builder, groups, {2}, epsilon(node));
  return scale_and_shift(builder, compose::reshape(builder, x, shape), scale, bias);
}

ValueId import_local_response_norm(OnnxNode& node) {
  return compose::normalize_locally(
      node.builder, node.operand(0), 1, node.attribute<int64_t>("size"),
      node.attribute<float>("alpha", 1e-4F), node.attribute<float>("beta", 0.75F),
      node.attribute<float>("bias", 1));
}

ValueId import_mean_variance_norm(OnnxNode& node) {
  using compose::apply;
  Builder& builder = node.builder;
  const auto axes = node.attribute<compose::Integers>("axes", {0, 2, 3});
  const auto mean_of = [&](ValueId x) {
    return compose::reduce(builder, x, Reduction::kMean, axes);
  };
  const ValueId x = apply(builder, Binary::kSub, node.operand(0), mean_of(node.operand(0)));
  const ValueId deviation = apply(builder, Unary::kSqrt, mean_of(compose::square(builder, x)));
  const ValueId least = builder.scalar(node.attribute<float>("epsilon", 1e-9F));
  return apply(builder, Binary::kDiv, x, apply(builder, Binary::kAdd, deviation, least));
}

/// LayerNormalization and RMSNormalization.
template <auto kNormalize>
ValueId import_layer_norm(OnnxNode& node) {
  const auto axes = compose::axes_from(node.attribute<int64_t>("axis", -1), node.shape(0).size());
  const ValueId x = kNormalize(node.builder, node.operand(0), axes, epsilon(node));
  if (node.has(2)) return scale_and_shift(node.builder, x, node.operand(1), node.operand(2));
  return compose::apply(node.builder, Binary::kMul, x, node.operand(1));
}

ValueId import_lp_norm(OnnxNode& node) {
  Builder& builder = node.builder;
  const int64_t p = node.attribute<int64_t>("p", 2);
  const int64_t axis = node.attribute<int64_t>("axis", -1);
  if (p == 2) return compose::normalize_l2(builder, node.operand(0), axis, FLT_MIN);
  if (p != 1) refuse("p={} is not supported", p);
  const Reduce sum{Reduction::kSum, {resolve_axis(axis, node.shape(0).size())}};
  const ValueId norm = builder.add(sum, {compose::apply(builder, Unary::kAbs, node.operand(0))},
                                   std::nullopt, {.min = FLT_MIN});
  return compose::apply(builder, Binary::kDiv, node.operand(0), norm);
}

}  // namespace

Importers reduction_importers() {
  return {
      {"BatchNormalization", import_batch_norm},
      {"CumSum", import_cumulative_sum},
      {"GroupNormalization", import_group_norm},
      {"InstanceNormalization", import_instance_norm},
      {"LayerNormalization", import_layer_norm<compose::standardize>},
      {"LogSoftmax", import_log_softmax},
      {"LpNormalization", import_lp_norm},
      {"LRN", import_local_response_norm},
      {"MeanVarianceNormalization", import_mean_variance_norm},
      {"ReduceL1", import_reduce_l1},
      {"ReduceL2", import_reduce_l2},
      {"ReduceLogSum", import_reduce_log_sum},
      {"ReduceLogSumExp", import_reduce_log_sum_exp},
      {"ReduceMax", import_reduce<Reduction::kMax>},
      {"ReduceMean", import_reduce<Reduction::kMean>},
      {"ReduceMin", import_reduce<Reduction::kMin>},
      {"ReduceProd", import_reduce_product},
      {"ReduceSum", import_reduce<Reduction::kSum>},
      {"ReduceSumSquare", import_reduce_sum_square},
      {"RMSNormalization", import_layer_norm<compose::normalize_rms>},
      {"Softmax", import_softmax},
  };
}

}  // namespace dunnock::onnx
