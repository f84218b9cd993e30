// Operators that read or write an image at places that a grid or a window gives.
#include <algorithm>
#include <array>

#include "formats/compose/linear.h"
#include "formats/compose/math.h"
#include "formats/compose/selection.h"
#include "formats/onnx/onnx_node.h"

namespace dunnock::onnx {
namespace {

using compose::apply;

enum class Outside : uint8_t { kZeros, kBorder, kReflection };

ValueId plus(Builder& builder, ValueId x, float term, Clamp clamp = {}) {
  return builder.add(Binary{Binary::kAdd}, {x, builder.scalar(term)}, std::nullopt, clamp);
}

/// One coordinate of the grid in cells, counted from the centre of the first.
ValueId grid_positions(OnnxNode& node, int64_t coordinate, int64_t size) {
  Builder& builder = node.builder;
  const auto last = static_cast<float>(size - 1);
  const float span = node.flag("align_corners") ? last : last + 1;
  const auto outside = node.choice<Outside>("padding_mode", {{"zeros", Outside::kZeros},
                                                             {"border", Outside::kBorder},
                                                             {"reflection", Outside::kReflection}});
  ValueId x = compose::slice(builder, node.operand(1), 3, coordinate, coordinate + 1);
  if (outside == Outside::kReflection) {
    // A triangle wave, which is x itself from -1 to 1.
    x = apply(builder, Binary::kMod, plus(builder, x, -1), builder.scalar(4));
    x = plus(builder, apply(builder, Unary::kAbs, plus(builder, x, -2)), -1);
  }
  return plus(builder, compose::times(builder, x, span / 2), last / 2,
              outside == Outside::kZeros ? Clamp{} : Clamp{0, last});
}

ValueId import_grid_sample(OnnxNode& node) {
  Builder& builder = node.builder;
  const Shape shape = node.shape(0);
  if (shape.size() != 4 || node.shape(1).size() != 4 || element_count(shape) == 0)
    refuse("its input is {}, and only images are supported", to_string(shape));
  const bool blends =
      node.choice<bool>("mode", {{"linear", true}, {"bilinear", true}, {"nearest", false}});
  const ValueId framed =
      compose::pad(builder, compose::transpose(builder, node.operand(0), {0, 2, 3, 1}),
                   {{0, 1, 1, 0}, {0, 1, 1, 0}});
  std::array<ValueId, 2> cells{};
  std::array<ValueId, 2> shares{};
  for (const int axis : {0, 1}) {
    const ValueId positions = grid_positions(node, 1 - axis, shape[2 + axis]);
    cells[axis] = apply(builder, blends ? Unary::kFloor : Unary::kRound, positions);
    shares[axis] = apply(builder, Binary::kSub, positions, cells[axis]);
  }
  const auto index = [&](int axis, float offset) {
    const Clamp within_frame{0, static_cast<float>(shape[2 + axis] + 1)};
    return compose::cast(builder, plus(builder, cells[axis], 1 + offset, within_frame),
                         DType::kInt64);
  };
  const auto pixels = [&](float down, float right) {
    return compose::take_at(builder, framed,
                            compose::concat(builder, {index(0, down), index(1, right)}, 3), 1);
  };
  const auto blend = [&](int axis, std::array<ValueId, 2> ends) {
    const ValueId rise = apply(builder, Binary::kSub, ends[1], ends[0]);
    return apply(builder, Binary::kAdd, ends[0], apply(builder, Binary::kMul, rise, shares[axis]));
  };
  const ValueId result = blends ? blend(0, {blend(1, {pixels(0, 0), pixels(0, 1)}),
                                            blend(1, {pixels(1, 0), pixels(1, 1)})})
                                : pixels(0, 0);
  return compose::transpose(builder, result, {0, 3, 1, 2});
}

ValueId import_affine_grid(OnnxNode& node) {
  Builder& builder = node.builder;
  const ImageShape image = ImageShape::of(node.integers(1), Layout::kChannelsFirst);
  expect_foldable({image.height, image.width, 3});
  const auto centre = [&](int64_t cell, int64_t size) {
    const auto span = static_cast<float>(node.flag("align_corners") ? size - 1 : size);
    return size == 1 ? 0 : static_cast<float>(2 * cell + 1 - size) / span;
  };
  std::vector<float> points;
  for_each_pixel({1, image.height, image.width}, [&](int64_t, int64_t y, int64_t x) {
    points.insert(points.end(), {centre(x, image.width), centre(y, image.height), 1});
  });
  const ValueId weights = builder.constant(Tensor({image.height * image.width, 3}, points));
  const ValueId grid = compose::linear(builder, Dense{}, {node.operand(0), weights});
  return compose::reshape(builder, compose::transpose_matrices(builder, grid),
                          {image.batch, image.height, image.width, 2});
}

/// A transposed convolution in which each channel of the input has one tap.
ValueId import_columns_to_image(OnnxNode& node) {
  Builder& builder = node.builder;
  const compose::Integers size = node.integers(1);
  const compose::Integers block = node.integers(2);
  const auto strides = node.attribute<compose::Integers>("strides", {1, 1});
  const auto dilations = node.attribute<compose::Integers>("dilations", {1, 1});
  const auto pads = node.attribute<compose::Integers>("pads", {0, 0, 0, 0});
  if (node.shape(0).size() != 3 || size.size() != 2 || block.size() != 2 || strides.size() != 2 ||
      dilations.size() != 2 || pads.size() != 4)
    refuse("only two spatial axes are supported");
  element_count(size);
  const Window window{{block[0], strides[0], dilations[0], pads[0], pads[2]},
                      {block[1], strides[1], dilations[1], pads[1], pads[3]},
                      Layout::kChannelsFirst};
  const Shape shape = node.shape(0);
  const ValueId x = compose::reshape(
      builder, node.operand(0),
      {shape[0], shape[1], window.y.output_size(size[0]), window.x.output_size(size[1])});
  const int64_t taps = element_count(block);
  const int64_t channels = std::max<int64_t>(shape[1] / taps, 1);
  expect_foldable({channels, taps, taps});
  Tensor weights(DType::kFloat32, {channels, block[0], block[1], taps});
  for (int64_t row = 0; row < channels * taps; ++row) weights.set(row * taps + row % taps, 1);
  return compose::conv_transpose(builder, {window, channels},
                                 {x, builder.constant(std::move(weights))}, size[0], size[1]);
}

}  // namespace

Importers sampling_importers() {
  return {
      {"AffineGrid", import_affine_grid},
      {"Col2Im", import_columns_to_image},
      {"GridSample", import_grid_sample},
  };
}

}  // namespace dunnock::onnx
