// Pools, reductions and the normalizations that are made of them.
#include <cfloat>

#include "formats/compose/math.h"
#include "formats/onnx/onnx_node.h"
#include "formats/onnx/windows.h"

namespace dunnock::onnx {
namespace {

/// Pads for one more window where cells are left over, unless it would start past the input.
void round_output_up(Slide& slide, int64_t input_size) {
  const int64_t next = slide.position(slide.output_size(input_size + slide.stride - 1) - 1, 0);
  if (next < input_size)
    slide.pad_after = std::max(slide.pad_after, next + slide.span() - input_size);
}

template <Reduction kReduction>
ValueId import_pool(OnnxNode& node) {
  Builder& builder = node.builder;
  ValueId image =
      as_image(builder, kReduction == Reduction::kMax ? node.input(0) : node.operand(0));
  if (!node.has_attribute("kernel_shape")) refuse("its attribute 'kernel_shape' is missing");
  const std::vector<int64_t> kernel = spatial_list(node, "kernel_shape", 1);
  const Window stated = padded_window(node, image, kernel[0], kernel[1]);
  Window window = stated;
  if (node.flag("ceil_mode")) {
    round_output_up(window.y, builder[image].shape[2]);
    round_output_up(window.x, builder[image].shape[3]);
  }
  if (node.flag("count_include_pad")) {
    image = compose::pad(builder, image,
                         {{0, 0, stated.y.pad_before, stated.x.pad_before},
                          {0, 0, stated.y.pad_after, stated.x.pad_after}});
    window.y.pad_before = window.x.pad_before = 0;
    window.y.pad_after -= stated.y.pad_after;
    window.x.pad_after -= stated.x.pad_after;
  }
  return as_input_rank(node, builder.add(Pool{kReduction, window}, {image}));
}

compose::Integers spatial_axes(const OnnxNode& node) {
  return compose::axes_from(2, node.shape(0).size());
}

template <Reduction kReduction>
ValueId import_global_pool(OnnxNode& node) {
  return compose::reduce(node.builder, node.operand(0), kReduction, spatial_axes(node));
}

ValueId reduce_as_stated(OnnxNode& node, ValueId x, Reduction reduction) {
  return compose::reduce(node.builder, x, reduction, reduced_axes(node),
                         node.flag("keepdims", true));
}

template <Reduction kReduction>
ValueId import_reduce(OnnxNode& node) {
  return reduce_as_stated(node, node.operand(0), kReduction);
}

ValueId import_reduce_l1(OnnxNode& node) {
  return reduce_as_stated(node, compose::apply(node.builder, Unary::kAbs, node.operand(0)),
                          Reduction::kSum);
}

ValueId import_reduce_sum_square(OnnxNode& node) {
  return reduce_as_stated(node, compose::square(node.builder, node.operand(0)), Reduction::kSum);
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
  const ValueId x =
      compose::standardize(node.builder, node.operand(0), spatial_axes(node), epsilon(node));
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

/// Averages the squares of neighbouring channels by pooling over them as if they were rows.
ValueId import_local_response_norm(OnnxNode& node) {
  using compose::apply;
  Builder& builder = node.builder;
  const Shape shape = node.shape(0);
  const int64_t size = std::clamp<int64_t>(node.attribute<int64_t>("size"), 0, kMaxElements);
  const int64_t channels = shape[resolve_axis(1, shape.size())];
  ValueId power = compose::reshape(builder, compose::square(builder, node.operand(0)),
                                   {shape[0], channels, 1, -1});
  power = compose::pad(builder, power, {{0, (size - 1) / 2, 0, 0}, {0, size / 2, 0, 0}});
  power = builder.add(Pool{Reduction::kMean, {.y = {size}}}, {power});
  const ValueId base = scale_and_shift(builder, compose::reshape(builder, power, shape),
                                       builder.scalar(node.attribute<float>("alpha", 1e-4F)),
                                       builder.scalar(node.attribute<float>("bias", 1)));
  const ValueId exponent = builder.scalar(node.attribute<float>("beta", 0.75F));
  return apply(builder, Binary::kDiv, node.operand(0),
               apply(builder, Binary::kPow, base, exponent));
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
  if (const int64_t p = node.attribute<int64_t>("p", 2); p != 2) refuse("p={} is not supported", p);
  return compose::normalize_l2(node.builder, node.operand(0), node.attribute<int64_t>("axis", -1),
                               FLT_MIN);
}

}  // namespace

std::vector<int64_t> reduced_axes(const OnnxNode& node) {
  std::vector<int64_t> axes = node.list("axes", 1);
  const size_t rank = node.shape(0).size();
  if (!axes.empty() || rank == 0 || node.flag("noop_with_empty_axes")) return axes;
  return compose::axes_from(0, rank);
}

Importers reduction_importers() {
  return {
      {"AveragePool", import_pool<Reduction::kMean>},
      {"BatchNormalization", import_batch_norm},
      {"GlobalAveragePool", import_global_pool<Reduction::kMean>},
      {"GlobalMaxPool", import_global_pool<Reduction::kMax>},
      {"GroupNormalization", import_group_norm},
      {"InstanceNormalization", import_instance_norm},
      {"LayerNormalization", import_layer_norm<compose::standardize>},
      {"LogSoftmax", import_log_softmax},
      {"LpNormalization", import_lp_norm},
      {"LRN", import_local_response_norm},
      {"MaxPool", import_pool<Reduction::kMax>},
      {"ReduceL1", import_reduce_l1},
      {"ReduceL2", import_reduce_l2},
      {"ReduceMax", import_reduce<Reduction::kMax>},
      {"ReduceMean", import_reduce<Reduction::kMean>},
      {"ReduceMin", import_reduce<Reduction::kMin>},
      {"ReduceSum", import_reduce<Reduction::kSum>},
      {"ReduceSumSquare", import_reduce_sum_square},
      {"RMSNormalization", import_layer_norm<compose::normalize_rms>},
      {"Softmax", import_softmax},
  };
}

}  // namespace dunnock::onnx
