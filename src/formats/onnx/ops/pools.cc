#include <algorithm>

#include "formats/compose/math.h"
#include "formats/compose/selection.h"
#include "formats/onnx/onnx_node.h"
#include "formats/onnx/windows.h"

namespace dunnock::onnx {
namespace {

using compose::apply;

/// Pads for one more window where cells are left over, unless it would start past the input.
void round_output_up(Slide& slide, int64_t input_size) {
  const int64_t next = slide.position(slide.output_size(input_size + slide.stride - 1) - 1, 0);
  if (next < input_size)
    slide.pad_after = std::max(slide.pad_after, next + slide.span() - input_size);
}

/// The window without the padding that ceil_mode adds.
Window stated_pool_window(const OnnxNode& node, ValueId image) {
  if (!node.has_attribute("kernel_shape")) refuse("its attribute 'kernel_shape' is missing");
  const std::vector<int64_t> kernel = spatial_list(node, "kernel_shape", 1);
  return padded_window(node, image, kernel[0], kernel[1]);
}

Window pool_window(const OnnxNode& node, ValueId image) {
  Window window = stated_pool_window(node, image);
  if (node.flag("ceil_mode")) {
    round_output_up(window.y, node.builder[image].shape[2]);
    round_output_up(window.x, node.builder[image].shape[3]);
  }
  return window;
}

/// Makes the padding of `stated` part of the image, so that a mean counts it.
ValueId with_padding_counted(Builder& builder, ValueId image, const Window stated, Window& window) {
  window.y.pad_before = window.x.pad_before = 0;
  window.y.pad_after -= stated.y.pad_after;
  window.x.pad_after -= stated.x.pad_after;
  return compose::pad(builder, image,
                      {{0, 0, stated.y.pad_before, stated.x.pad_before},
                       {0, 0, stated.y.pad_after, stated.x.pad_after}});
}

/// Pools each plane, and then across the planes.
ValueId pool_volume(OnnxNode& node) {
  Builder& builder = node.builder;
  const Shape shape = node.shape(0);
  ValueId x =
      compose::reshape(builder, node.input(0), {shape[0], shape[1] * shape[2], shape[3], shape[4]});
  x = node.import_as(node.proto.type, {x}, on_spatial_axes(node, 1, 3));
  const Shape planes = builder.shape(x);
  x = compose::reshape(builder, x, {shape[0] * shape[1], shape[2], planes[2] * planes[3]});
  x = node.import_as(node.proto.type, {compose::transpose_matrices(builder, x)},
                     on_spatial_axes(node, 0, 1));
  return compose::reshape(builder, compose::transpose_matrices(builder, x),
                          {shape[0], shape[1], -1, planes[2], planes[3]});
}

/// Where each maximum lies in the flattened input.
ValueId places_of_maxima(OnnxNode& node, ValueId image, const Window& window) {
  Builder& builder = node.builder;
  if (node.flag("storage_order")) refuse("storage_order=1 is not supported");
  const ImageShape in = ImageShape::of(builder.shape(image), window.layout);
  const ImageShape out = window.output(in, in.channels);
  const int64_t plane = in.height * in.width;
  const Shape taps = {1, 1, out.height * out.width, window.taps()};
  expect_foldable(taps);
  // A tap in the padding repeats the window's first cell, which wins a tie with it anyway.
  compose::Integers cells;
  for_each_pixel({1, out.height, out.width}, [&](int64_t, int64_t y, int64_t x) {
    const size_t first = cells.size();
    window.for_each_tap(in, y, x, [&](int64_t, int64_t row, int64_t column) {
      cells.push_back(row * in.width + column);
    });
    cells.resize(first + window.taps(), int64_t{cells[first]});
  });
  const ValueId planes = compose::reshape(builder, image, {in.batch, in.channels, plane});
  const ValueId windows = compose::gather(builder, planes, 2, cells, {taps[2], taps[3]});
  const ValueId tap = compose::arg_extreme(builder, windows, 3, true);
  const ValueId entry =
      apply(builder, Binary::kAdd, tap, compose::multiples(builder, taps[2], taps[3]));
  const ValueId cell =
      compose::take(builder, builder.constant(Tensor({std::ssize(cells)}, cells)), 0, entry);
  const ValueId starts =
      compose::reshape(builder, compose::multiples(builder, in.batch * in.channels, plane),
                       {in.batch, in.channels, 1});
  return compose::reshape(builder, apply(builder, Binary::kAdd, cell, starts), out.shape());
}

template <Reduction kReduction>
ValueId import_pool(OnnxNode& node) {
  Builder& builder = node.builder;
  if (node.shape(0).size() == 5) return pool_volume(node);
  ValueId image =
      as_image(builder, kReduction == Reduction::kMax ? node.input(0) : node.operand(0));
  Window window = pool_window(node, image);
  if (node.flag("count_include_pad"))
    image = with_padding_counted(builder, image, stated_pool_window(node, image), window);
  const ValueId pooled = as_input_rank(node, builder.add(Pool{kReduction, window}, {image}));
  if (kReduction != Reduction::kMax || !node.gives(1)) return pooled;
  return node.results({pooled, as_input_rank(node, places_of_maxima(node, image, window))});
}

ValueId import_max_unpool(OnnxNode& node) {
  Builder& builder = node.builder;
  const ValueId image = as_image(builder, node.operand(0));
  const std::vector<int64_t> kernel = spatial_list(node, "kernel_shape", 1);
  const Window window = stated_window(node, kernel[0], kernel[1]);
  const auto grown = [](int64_t size, const Slide& slide) {
    return (size - 1) * slide.stride + slide.size - slide.pad_before - slide.pad_after;
  };
  Shape shape = builder.shape(image);
  shape[2] = grown(shape[2], window.y);
  shape[3] = grown(shape[3], window.x);
  if (node.shape(0).size() == 3) shape.erase(shape.begin() + 2);
  if (node.has(2)) shape = node.integers(2);
  const ValueId zeros = compose::expand(builder, builder.scalar(0), {element_count(shape)});
  const ValueId places = compose::reshape(builder, node.input(1), {-1});
  const ValueId values = compose::reshape(builder, image, {-1});
  return compose::reshape(builder, compose::put_along(builder, zeros, 0, places, values), shape);
}

compose::Integers pooled_axes(const OnnxNode& node) {
  return compose::axes_from(2, node.shape(0).size());
}

template <Reduction kReduction>
ValueId import_global_pool(OnnxNode& node) {
  return compose::reduce(node.builder, node.operand(0), kReduction, pooled_axes(node));
}

/// sum(|x| ^ p) ^ (1 / p), where `sum` is given.
template <typename Sum>
ValueId pool_by_norm(OnnxNode& node, Sum&& sum) {
  Builder& builder = node.builder;
  const auto p = static_cast<float>(node.attribute<int64_t>("p", 2));
  const ValueId magnitudes = apply(builder, Unary::kAbs, node.operand(0));
  const ValueId total = sum(apply(builder, Binary::kPow, magnitudes, builder.scalar(p)));
  return apply(builder, Binary::kPow, total, builder.scalar(1 / p));
}

ValueId import_lp_pool(OnnxNode& node) {
  Builder& builder = node.builder;
  return pool_by_norm(node, [&](ValueId powers) {
    ValueId image = as_image(builder, powers);
    Window window = pool_window(node, image);
    image = with_padding_counted(builder, image, window, window);
    const ValueId mean = as_input_rank(node, builder.add(Pool{Reduction::kMean, window}, {image}));
    return compose::times(builder, mean, static_cast<float>(window.taps()));
  });
}

ValueId import_global_lp_pool(OnnxNode& node) {
  return pool_by_norm(node, [&](ValueId powers) {
    return compose::reduce(node.builder, powers, Reduction::kSum, pooled_axes(node));
  });
}

}  // namespace

Importers pool_importers() {
  return {
      {"AveragePool", import_pool<Reduction::kMean>},
      {"GlobalAveragePool", import_global_pool<Reduction::kMean>},
      {"GlobalLpPool", import_global_lp_pool},
      {"GlobalMaxPool", import_global_pool<Reduction::kMax>},
      {"LpPool", import_lp_pool},
      {"MaxPool", import_pool<Reduction::kMax>},
      {"MaxUnpool", import_max_unpool},
  };
}

}  // namespace dunnock::onnx
