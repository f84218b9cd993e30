// Convolutions, matrix products, pools, reductions and normalizations.
#include <algorithm>

#include "formats/compose/linear.h"
#include "formats/compose/math.h"
#include "formats/tflite/tflite_node.h"

namespace dunnock::tflite {
namespace {

ImageShape image_shape(const TfliteNode& node, size_t index) {
  return ImageShape::of(node.shape(index));
}

/// The window that slides over `image`. The filter's height and width give its size.
template <typename Options>
Window window_of(const Options& options, const ImageShape& image, const ImageShape& filter) {
  Window window{{filter.height, options.stride_y()}, {filter.width, options.stride_x()}};
  if constexpr (requires { options.dilation_y(); }) {
    window.y.dilation = options.dilation_y();
    window.x.dilation = options.dilation_x();
  }
  if (options.padding() == schema::Padding::SAME) {
    window.y.pad_to_same(image.height);
    window.x.pad_to_same(image.width);
  } else if (options.padding() != schema::Padding::VALID) {
    refuse("the padding {} is not known", static_cast<int>(options.padding()));
  }
  return window;
}

compose::Layer layer_of(const TfliteNode& node, ValueId input, ValueId weights, size_t bias_index,
                        Clamp clamp) {
  compose::Layer layer{input, weights, std::nullopt, node.encoding, clamp};
  if (node.has(bias_index) && node.tensor(bias_index).size() > 0) {
    layer.bias = compose::reshape(node.builder, node.input(bias_index), {-1});
  }
  return layer;
}

template <typename Options>
ValueId convolve(TfliteNode& node, ValueId weights) {
  const Options& options = node.options<Options>();
  const ImageShape image = image_shape(node, 0);
  const ImageShape filter = ImageShape::of(node.builder.shape(weights));
  const Conv op{window_of(options, image, filter),
                image.channels / std::max<int64_t>(filter.channels, 1)};
  return activated(node, options.activation(), [&](Clamp clamp) {
    return compose::linear(node.builder, op, layer_of(node, node.operand(0), weights, 2, clamp));
  });
}

ValueId import_conv(TfliteNode& node) {
  return convolve<schema::ConvOptions>(node, node.constant(1));
}

ValueId import_depthwise(TfliteNode& node) {
  return convolve<schema::DepthwiseOptions>(
      node, compose::transpose(node.builder, node.constant(1), {3, 1, 2, 0}));
}

ValueId import_transpose_conv(TfliteNode& node) {
  const auto& options = node.options<schema::TransposeConvOptions>();
  element_count(node.integers(0));
  const ImageShape output = ImageShape::of(node.integers(0));
  return compose::conv_transpose(
      node.builder, {window_of(options, output, image_shape(node, 1))},
      layer_of(node, node.operand(2), node.constant(1), 3, clamp_of(options.activation())),
      output.height, output.width);
}

ValueId import_fully_connected(TfliteNode& node) {
  Builder& builder = node.builder;
  const auto& options = node.options<schema::DenseOptions>();
  if (options.weights_format() != 0) refuse("shuffled weights are not supported");
  const Shape weights = node.shape(1);
  if (weights.size() != 2)
    refuse("its weights have the shape {}, but need 2 axes", to_string(weights));
  const ValueId rows = options.keeps_rank()
                           ? node.operand(0)
                           : compose::reshape(builder, node.operand(0), {-1, weights[1]});
  return activated(node, options.activation(), [&](Clamp clamp) {
    // The converter writes some products of two activations this way.
    if (!builder[node.input(1)].is_constant() && !node.has(2))
      return node.add(MatMul{}, {rows, compose::transpose_matrices(builder, node.operand(1))},
                      clamp);
    return compose::linear(builder, Dense{}, layer_of(node, rows, node.constant(1), 2, clamp));
  });
}

ValueId import_batch_matmul(TfliteNode& node) {
  const auto& options = node.options<schema::BatchMatMulOptions>();
  ValueId left = node.operand(0);
  ValueId right = node.operand(1);
  if (options.transposes_left()) left = compose::transpose_matrices(node.builder, left);
  if (options.transposes_right()) right = compose::transpose_matrices(node.builder, right);
  return compose::matmul(node.builder, left, right, node.encoding);
}

Pool stated_pool(const TfliteNode& node, Reduction reduction) {
  const auto& options = node.options<schema::PoolOptions>();
  return {reduction, window_of(options, image_shape(node, 0),
                               {.height = options.height(), .width = options.width()})};
}

template <Reduction kReduction>
ValueId import_pool(TfliteNode& node) {
  return node.add(stated_pool(node, kReduction), {node.operand(0)},
                  clamp_of(node.options<schema::PoolOptions>().activation()));
}

ValueId import_l2_pool(TfliteNode& node) {
  const ValueId power = node.builder.add(stated_pool(node, Reduction::kMean),
                                         {compose::square(node.builder, node.real(0))});
  return node.builder.add(Unary{Unary::kSqrt}, {power}, std::nullopt,
                          clamp_of(node.options<schema::PoolOptions>().activation()));
}

/// TFLite lets an axis be named twice.
compose::Integers distinct_axes(const TfliteNode& node) {
  compose::Integers axes = node.integers(1);
  for (int64_t& axis : axes) axis = resolve_axis(axis, node.shape(0).size());
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

template <Reduction kReduction>
ValueId import_reduce(TfliteNode& node) {
  return compose::reduce(node.builder, node.operand(0), kReduction, distinct_axes(node),
                         node.options<schema::ReduceOptions>().keeps_axes(), node.encoding);
}

ValueId import_reduce_product(TfliteNode& node) {
  return compose::product(node.builder, node.real(0), distinct_axes(node),
                          node.options<schema::ReduceOptions>().keeps_axes());
}

template <bool kNeedsAll>
ValueId import_reduce_bools(TfliteNode& node) {
  return compose::reduce_bools(node.builder, node.condition(0), kNeedsAll, distinct_axes(node),
                               node.options<schema::ReduceOptions>().keeps_axes());
}

ValueId import_running_sum(TfliteNode& node) {
  const auto& options = node.options<schema::CumsumOptions>();
  return compose::running_sum(node.builder, node.real(0), node.integer(1), options.is_exclusive(),
                              options.is_reversed());
}

ValueId import_local_norm(TfliteNode& node) {
  const auto& options = node.options<schema::LocalNormOptions>();
  const int64_t size = 2 * int64_t{options.radius()} + 1;
  return compose::normalize_locally(node.builder, node.real(0), -1, size,
                                    options.alpha() * static_cast<float>(size), options.beta(),
                                    options.bias());
}

ValueId import_softmax(TfliteNode& node) {
  const Softmax op{resolve_axis(-1, node.shape(0).size())};
  const float beta = node.options<schema::SoftmaxOptions>().beta();
  if (beta == 1) return node.add(op, {node.operand(0)});
  return node.builder.add(op, {compose::times(node.builder, node.real(0), beta)});
}

ValueId import_log_softmax(TfliteNode& node) {
  return compose::log_softmax(node.builder, node.real(0), {-1});
}

ValueId import_l2_normalization(TfliteNode& node) {
  constexpr float kLeastNorm = 1e-6F;
  return node.add(Identity{}, {compose::normalize_l2(node.builder, node.real(0), -1, kLeastNorm)},
                  clamp_of(node.options<schema::L2NormOptions>().activation()));
}

}  // namespace

Importers layer_importers() {
  return {
      {"AVERAGE_POOL_2D", import_pool<Reduction::kMean>},
      {"BATCH_MATMUL", import_batch_matmul},
      {"CONV_2D", import_conv},
      {"CUMSUM", import_running_sum},
      {"DEPTHWISE_CONV_2D", import_depthwise},
      {"FULLY_CONNECTED", import_fully_connected},
      {"L2_NORMALIZATION", import_l2_normalization},
      {"L2_POOL_2D", import_l2_pool},
      {"LOCAL_RESPONSE_NORMALIZATION", import_local_norm},
      {"LOG_SOFTMAX", import_log_softmax},
      {"MAX_POOL_2D", import_pool<Reduction::kMax>},
      {"MEAN", import_reduce<Reduction::kMean>},
      {"REDUCE_ALL", import_reduce_bools<true>},
      {"REDUCE_ANY", import_reduce_bools<false>},
      {"REDUCE_MAX", import_reduce<Reduction::kMax>},
      {"REDUCE_MIN", import_reduce<Reduction::kMin>},
      {"REDUCE_PROD", import_reduce_product},
      {"SOFTMAX", import_softmax},
      {"SUM", import_reduce<Reduction::kSum>},
      {"TRANSPOSE_CONV", import_transpose_conv},
  };
}

}  // namespace dunnock::tflite
