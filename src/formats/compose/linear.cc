#include "formats/compose/linear.h"

#include <algorithm>

#include "core/error.h"
#include "formats/compose/movement.h"
#include "formats/constants.h"

namespace dunnock::compose {
namespace {

/// Repeats each index of axis 0, with its scale.
Value with_repeated_channels(const Value& constant, int64_t repeats) {
  const bool keeps_codes = constant.encoding.is_scaled_by_row();
  const Tensor tensor =
      keeps_codes ? *constant.constant : dequantized(*constant.constant, constant.encoding);
  Encoding encoding = keeps_codes ? constant.encoding : Encoding{};
  if (encoding.is_per_axis()) {
    encoding.scales.clear();
    encoding.zero_points.clear();
    for (int64_t i = 0; i < constant.shape[0] * repeats; ++i) {
      encoding.scales.push_back(constant.encoding.scale(i / repeats));
      encoding.zero_points.push_back(constant.encoding.zero_point(i / repeats));
    }
  }
  StridedView view = StridedView::whole(constant.shape);
  view.shape.insert(view.shape.begin() + 1, repeats);
  view.strides.insert(view.strides.begin() + 1, 0);
  Tensor repeated = copy_view(tensor, view);
  Shape shape = constant.shape;
  shape[0] *= repeats;
  repeated.reshape(shape);
  return constant_value(constant.name, std::move(repeated), std::move(encoding));
}

/// Along one axis, the outputs of a transposed convolution fall into `stride` phases, and each is a
/// plain convolution of the input with its share of the taps.
struct Phases {
  Slide forward;

  int64_t count() const { return forward.stride; }
  int64_t taps() const { return ceil_div(forward.span(), count()); }

  /// The tap of the transposed convolution that a phase uses here, if any.
  std::optional<int64_t> source_tap(int64_t phase, int64_t tap) const {
    const int64_t offset = phase + (taps() - 1 - tap) * count();
    if (offset % forward.dilation != 0 || offset >= forward.span()) return std::nullopt;
    return offset / forward.dilation;
  }

  Slide slide(int64_t input_size, int64_t output_size) const {
    const int64_t rounds = ceil_div(forward.pad_before + output_size, count());
    return {.size = taps(),
            .pad_before = taps() - 1,
            .pad_after = std::max<int64_t>(rounds - input_size, 0)};
  }
};

/// Weights whose output channels are [channel, phase in y, phase in x].
Value phase_weights(const Value& weights, const Phases& y, const Phases& x) {
  const int64_t phases = y.count() * x.count();
  const int64_t depth = weights.shape[3];
  expect_foldable({weights.shape[0], phases, y.taps(), x.taps(), depth}, 4 * weights.size());
  const Value repeated = with_repeated_channels(weights, phases);
  const ImageShape from = ImageShape::of(repeated.shape);
  const ImageShape to{from.batch, y.taps(), x.taps(), depth};
  Tensor tensor(repeated.encoding.dtype, to.shape());
  for_each_pixel(to, [&](int64_t channel, int64_t tap_y, int64_t tap_x) {
    const std::optional<int64_t> row = y.source_tap(channel % phases / x.count(), tap_y);
    const std::optional<int64_t> column = x.source_tap(channel % x.count(), tap_x);
    const double zero = repeated.is_quantized() ? repeated.encoding.zero_point(channel) : 0;
    for (int64_t i = 0; i < depth; ++i) {
      tensor.set(
          to.index(channel, tap_y, tap_x, i),
          row && column ? repeated.constant->get(from.index(channel, *row, *column, i)) : zero);
    }
  });
  return constant_value(weights.name, std::move(tensor), repeated.encoding);
}

}  // namespace

ValueId linear(Builder& builder, Op op, const Layer& layer) {
  const int64_t channels = builder.rank(layer.weights) > 0 ? builder[layer.weights].shape[0] : 0;
  const DType bias_type = layer.encoding.is_quantized() ? DType::kInt32 : DType::kFloat32;
  const ValueId bias = layer.bias ? *layer.bias : builder.constant(Tensor(bias_type, {channels}));
  if (layer.encoding.is_quantized() &&
      !(builder[layer.input].is_quantized() && builder[layer.weights].is_quantized())) {
    refuse("its output is quantized, but its input is {} and its weights are {}",
           to_string(builder[layer.input].encoding), to_string(builder[layer.weights].encoding));
  }
  return builder.add(std::move(op), {layer.input, layer.weights, bias}, layer.encoding,
                     layer.clamp);
}

ValueId conv_transpose(Builder& builder, const Conv& forward, const Layer& layer, int64_t height,
                       int64_t width) {
  const Layout layout = forward.window.layout;
  const ImageShape input = ImageShape::of(builder.shape(layer.input), layout);
  element_count({height, width});
  for (const Slide& slide : {forward.window.y, forward.window.x}) expect_valid(slide);
  const Phases y{forward.window.y};
  const Phases x{forward.window.x};

  Layer phased = layer;
  phased.weights = builder.constant(phase_weights(builder[layer.weights], y, x));
  if (layer.bias) {
    const ValueId bias = reshape(builder, *layer.bias, {builder[layer.weights].shape[0]});
    phased.bias = builder.constant(with_repeated_channels(builder[bias], y.count() * x.count()));
  }
  const Window window{y.slide(input.height, height), x.slide(input.width, width), layout};
  ValueId result = linear(builder, Conv{window, forward.groups}, phased);
  if (y.count() * x.count() > 1) {
    result =
        depth_to_space(builder, result, y.count(), x.count(), layout, BlockOrder::kChannelThenCell);
  }
  const int y_axis = layout == Layout::kChannelsLast ? 1 : 2;
  result = slice(builder, result, y_axis, y.forward.pad_before, y.forward.pad_before + height);
  return slice(builder, result, y_axis + 1, x.forward.pad_before, x.forward.pad_before + width);
}

ValueId matmul(Builder& builder, ValueId left, ValueId right, const Encoding& encoding) {
  if (builder.rank(right) == 1) {
    return squeeze(builder, matmul(builder, left, unsqueeze(builder, right, {1}), encoding), {-1});
  }
  const Shape shape = builder.shape(right);
  if (builder[right].is_constant() && shape.size() >= 2 &&
      shape.size() <= std::max<size_t>(builder.rank(left), 2) &&
      extent(shape, 0, shape.size() - 2) == 1) {
    const ValueId matrix = reshape(builder, right, {shape.end() - 2, shape.end()});
    return linear(builder, Dense{},
                  {left, transpose_matrices(builder, matrix), std::nullopt, encoding});
  }
  if (builder.rank(left) == 1) {
    return squeeze(builder, matmul(builder, unsqueeze(builder, left, {0}), right, encoding), {-2});
  }
  return builder.add(MatMul{}, {left, right}, encoding);
}

}  // namespace dunnock::compose
