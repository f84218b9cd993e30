#include "formats/compose/linear.h"

#include "formats/compose/einsum.h"
#include "formats/compose/math.h"
#include "formats/onnx/onnx_node.h"
#include "formats/onnx/windows.h"

namespace dunnock::onnx {
namespace {

std::optional<ValueId> conv_bias(const OnnxNode& node) {
  return node.has(2) ? std::optional(node.constant(2)) : std::nullopt;
}

ValueId conv_weights(OnnxNode& node) {
  if (node.shape(1).size() != node.shape(0).size()) {
    refuse("its weights {} do not fit its input {}", to_string(node.shape(1)),
           to_string(node.shape(0)));
  }
  return as_image(node.builder, node.constant(1));
}

int64_t group_count(const OnnxNode& node) {
  const int64_t groups = node.attribute<int64_t>("group", 1);
  if (groups < 1 || groups > kMaxElements) refuse("it has {} groups", groups);
  return groups;
}

/// Settles the padding on one axis of a transposed convolution, and returns the output's size.
int64_t crop_transposed(const OnnxNode& node, size_t axis, int64_t input_size, Slide& slide) {
  const int64_t extra = spatial_list(node, "output_padding", 0)[axis];
  const int64_t stated = spatial_list(node, "output_shape", 0)[axis];
  element_count({extra, stated});
  const int64_t whole = (input_size - 1) * slide.stride + slide.span() + extra;
  const AutoPad mode = auto_pad(node);
  const bool is_same = mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower;
  if (stated == 0 && !is_same) return whole - slide.pad_before - slide.pad_after;

  const int64_t size = stated > 0 ? stated : input_size * slide.stride;
  const int64_t total = std::max<int64_t>(whole - size, 0);
  slide.pad_before = mode == AutoPad::kSameUpper ? total / 2 : total - total / 2;
  return size;
}

/// For each plane of a volume's output and each tap along its depth, the input's plane that the tap
/// reads, or the depth itself for the padding.
compose::Integers source_planes(OnnxNode& node) {
  Builder& builder = node.builder;
  const Shape shape = node.shape(0);
  const int64_t depth = shape[2];
  const ValueId line = compose::reshape(builder, node.operand(0), {-1, 1, depth});
  const NodeProto proto{.attributes = on_spatial_axes(node, 0, 1)};
  const OnnxNode along_depth(builder, {line}, proto, node.opset);
  const int64_t taps = node.shape(1)[2];
  const bool is_transposed = node.proto.type == "ConvTranspose";
  Slide slide = is_transposed ? stated_window(along_depth, 1, taps).x
                              : padded_window(along_depth, as_image(builder, line), 1, taps).x;
  const int64_t size =
      is_transposed ? crop_transposed(along_depth, 1, depth, slide) : slide.output_size(depth);
  expect_foldable({size, taps});
  compose::Integers planes(size * taps, depth);
  for (int64_t narrow = 0; narrow < (is_transposed ? depth : size); ++narrow) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t wide = slide.position(narrow, tap);
      if (wide < 0 || wide >= (is_transposed ? size : depth)) continue;
      planes[(is_transposed ? wide : narrow) * taps + tap] = is_transposed ? narrow : wide;
    }
  }
  return planes;
}

/// One convolution of images, with the output's planes as samples and the taps along the depth as
/// more channels.
ValueId convolve_volume(OnnxNode& node) {
  Builder& builder = node.builder;
  const Shape in = node.shape(0);
  const Shape kernel = node.shape(1);
  const compose::Integers planes = source_planes(node);
  const int64_t taps = kernel[2];
  ValueId x = compose::pad(builder, node.operand(0), {Shape(5), {0, 0, 1, 0, 0}});
  x = compose::gather(builder, x, 2, planes, {std::ssize(planes) / taps, taps});
  x = compose::transpose(builder, x, {0, 2, 1, 3, 4, 5});
  x = compose::reshape(builder, x, {-1, in[1] * taps, in[3], in[4]});
  const ValueId weights =
      node.proto.type == "Conv"
          ? compose::reshape(builder, node.constant(1), {kernel[0], -1, kernel[3], kernel[4]})
          : compose::reshape(builder,
                             compose::transpose(builder, node.constant(1), {0, 2, 1, 3, 4}),
                             {-1, kernel[1], kernel[3], kernel[4]});
  x = node.import_as(node.proto.type, {x, weights, node.optional(2)}, on_spatial_axes(node, 1, 3));
  const Shape out = builder.shape(x);
  x = compose::reshape(builder, x, {in[0], -1, out[1], out[2], out[3]});
  return compose::transpose(builder, x, {0, 2, 1, 3, 4});
}

bool is_on_volumes(const OnnxNode& node) {
  return node.shape(0).size() == 5 && node.shape(1).size() == 5;
}

ValueId import_conv(OnnxNode& node) {
  if (is_on_volumes(node)) return convolve_volume(node);
  Builder& builder = node.builder;
  const ValueId image = as_image(builder, node.operand(0));
  const ValueId weights = compose::transpose(builder, conv_weights(node), {0, 2, 3, 1});
  const Shape kernel = builder.shape(weights);
  const Conv op{padded_window(node, image, kernel[1], kernel[2]), group_count(node)};
  return as_input_rank(node, compose::linear(builder, op, {image, weights, conv_bias(node)}));
}

ValueId import_conv_transpose(OnnxNode& node) {
  if (is_on_volumes(node)) return convolve_volume(node);
  Builder& builder = node.builder;
  const ValueId image = as_image(builder, node.operand(0));
  const int64_t groups = group_count(node);
  // The file has [input channels, output channels / groups, height, width].
  ValueId weights = conv_weights(node);
  const Shape stored = builder.shape(weights);
  const int64_t depth = stored[0] / groups;
  weights = compose::reshape(builder, weights, {groups, depth, stored[1], stored[2], stored[3]});
  weights = compose::transpose(builder, weights, {0, 2, 3, 4, 1});
  weights = compose::reshape(builder, weights, {groups * stored[1], stored[2], stored[3], depth});

  Conv forward{stated_window(node, stored[2], stored[3]), groups};
  const int64_t height = crop_transposed(node, 0, builder[image].shape[2], forward.window.y);
  const int64_t width = crop_transposed(node, 1, builder[image].shape[3], forward.window.x);
  return as_input_rank(
      node,
      compose::conv_transpose(builder, forward, {image, weights, conv_bias(node)}, height, width));
}

ValueId import_matmul(OnnxNode& node) {
  return compose::matmul(node.builder, node.operand(0), node.operand(1));
}

ValueId import_einsum(OnnxNode& node) {
  std::vector<ValueId> operands;
  for (size_t i = 0; i < node.input_count(); ++i)
    operands.push_back(compose::cast(node.builder, node.numbers(i), DType::kFloat32));
  const ValueId result =
      compose::einsum(node.builder, node.attribute<std::string>("equation"), operands);
  return compose::cast(node.builder, result, node.dtype(0));
}

/// The term that a Gemm adds as one bias for each output, if it is such.
std::optional<ValueId> as_bias(Builder& builder, ValueId term, int64_t outputs) {
  const Value& value = builder[term];
  const bool is_row =
      value.size() == 1 || (value.size() == outputs && value.shape.back() == outputs);
  if (!value.is_constant() || !is_row) return std::nullopt;
  return compose::expand(builder, compose::reshape(builder, term, {-1}), {outputs});
}

ValueId import_gemm(OnnxNode& node) {
  Builder& builder = node.builder;
  if (node.shape(1).size() != 2)
    refuse("its input 1 is {}, but must be a matrix", to_string(node.shape(1)));
  const auto matrix = [&](size_t index, bool is_transposed) {
    const ValueId x = node.operand(index);
    return is_transposed && builder.rank(x) > 1 ? compose::transpose_matrices(builder, x) : x;
  };
  const float alpha = node.attribute<float>("alpha", 1);
  const float beta = node.attribute<float>("beta", 1);
  const ValueId left = matrix(0, node.flag("transA"));
  std::optional<ValueId> term;
  if (node.has(2) && beta != 0) term = compose::times(builder, node.operand(2), beta);

  ValueId product = 0;
  if (builder[node.input(1)].is_constant()) {
    compose::Layer layer{left, matrix(1, !node.flag("transB"))};
    if (term && alpha == 1) layer.bias = as_bias(builder, *term, builder[layer.weights].shape[0]);
    if (layer.bias) term.reset();
    product = compose::linear(builder, Dense{}, layer);
  } else {
    product = compose::matmul(builder, left, matrix(1, node.flag("transB")));
  }
  product = compose::times(builder, product, alpha);
  return term ? compose::apply(builder, Binary::kAdd, product, *term) : product;
}

}  // namespace

Importers linear_importers() {
  return {
      {"Conv", import_conv},     {"ConvTranspose", import_conv_transpose},
      {"Einsum", import_einsum}, {"Gemm", import_gemm},
      {"MatMul", import_matmul},
  };
}

}  // namespace dunnock::onnx
