#include <bit>
#include <cmath>

#include "formats/compose/math.h"
#include "formats/tflite/tflite_node.h"

namespace dunnock::tflite {
namespace {

using compose::Integers;

ValueId import_shape(TfliteNode& node) {
  const Shape shape = node.shape(0);
  return node.builder.constant(Tensor({std::ssize(shape)}, shape));
}

ValueId import_rank(TfliteNode& node) {
  return node.builder.constant(Tensor(Shape{}, std::vector<int64_t>{std::ssize(node.shape(0))}));
}

ValueId import_broadcast_shapes(TfliteNode& node) {
  const Shape shape = broadcast(node.integers(0), node.integers(1));
  return node.builder.constant(Tensor({std::ssize(shape)}, shape));
}

ValueId import_zeros_like(TfliteNode& node) {
  return compose::expand(node.builder, compose::number_like(node.builder, node.input(0), 0),
                         node.shape(0));
}

ValueId import_reverse(TfliteNode& node) {
  ValueId x = node.input(0);
  for (const int axis : compose::resolve_axes(node.integers(1), node.shape(0).size()))
    x = compose::reversed(node.builder, x, axis);
  return x;
}

ValueId import_range(TfliteNode& node) {
  return compose::range(node.builder, node.encoding.dtype, node.number(0), node.number(1),
                        node.number(2));
}

ValueId import_fill(TfliteNode& node) {
  return compose::expand(node.builder, node.input(1), node.integers(0));
}

ValueId import_broadcast(TfliteNode& node) {
  return compose::expand(node.builder, node.input(0), node.integers(1));
}

ValueId import_tile(TfliteNode& node) {
  return compose::tile(node.builder, node.input(0), node.integers(1));
}

ValueId import_reshape(TfliteNode& node) {
  const bool has_shape_input = node.has(1) && node.shape(1).size() == 1;
  return compose::reshape(node.builder, node.input(0),
                          has_shape_input
                              ? node.integers(1)
                              : integers_of(node.options<schema::ReshapeOptions>().shape()));
}

ValueId import_squeeze(TfliteNode& node) {
  return compose::squeeze(node.builder, node.input(0),
                          integers_of(node.options<schema::SqueezeOptions>().axes()));
}

ValueId import_expand_dims(TfliteNode& node) {
  return compose::unsqueeze(node.builder, node.input(0), {node.integer(1)});
}

ValueId import_transpose(TfliteNode& node) {
  return compose::transpose(node.builder, node.input(0), node.integers(1));
}

ValueId import_concatenation(TfliteNode& node) {
  const auto& options = node.options<schema::ConcatOptions>();
  return compose::concat(node.builder, node.inputs(), options.axis(), node.encoding,
                         clamp_of(options.activation()));
}

ValueId import_pack(TfliteNode& node) {
  const int64_t axis = node.options<schema::PackOptions>().axis();
  std::vector<ValueId> parts = node.inputs();
  for (ValueId& part : parts) part = compose::unsqueeze(node.builder, part, {axis});
  return compose::concat(node.builder, parts, axis, node.encoding);
}

ValueId import_unpack(TfliteNode& node) {
  const int64_t axis = node.options<schema::UnpackOptions>().axis();
  std::vector<ValueId> parts =
      compose::split(node.builder, node.input(0), axis, Integers(node.output_count(), 1));
  for (ValueId& part : parts) part = compose::squeeze(node.builder, part, {axis});
  return node.results(parts);
}

ValueId import_split(TfliteNode& node) {
  const Shape shape = node.shape(1);
  const int axis = resolve_axis(node.integer(0), shape.size());
  const Integers sizes(node.output_count(),
                       shape[axis] / static_cast<int64_t>(node.output_count()));
  return node.results(compose::split(node.builder, node.input(1), axis, sizes));
}

ValueId import_split_by_sizes(TfliteNode& node) {
  const Shape shape = node.shape(0);
  const int axis = resolve_axis(node.integer(2), shape.size());
  Integers sizes = node.integers(1);
  int64_t rest = shape[axis];
  for (const int64_t size : sizes) rest -= std::clamp<int64_t>(size, 0, kMaxElements);
  std::replace(sizes.begin(), sizes.end(), int64_t{-1}, rest);
  return node.results(compose::split(node.builder, node.input(0), axis, sizes));
}

ValueId import_slice(TfliteNode& node) {
  const Shape shape = node.shape(0);
  const Integers starts = node.integers(1);
  const Integers sizes = node.integers(2);
  ValueId x = node.input(0);
  const auto refuse_bounds = [&] {
    refuse("{} cells from {} do not fit the shape {}", to_string(sizes), to_string(starts),
           to_string(shape));
  };
  if (starts.size() != shape.size() || sizes.size() != shape.size()) refuse_bounds();
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (starts[axis] < 0 || sizes[axis] < -1 || sizes[axis] > shape[axis] - starts[axis])
      refuse_bounds();
    x = compose::slice(node.builder, x, axis, starts[axis],
                       sizes[axis] < 0 ? shape[axis] : starts[axis] + sizes[axis]);
  }
  return x;
}

ValueId import_strided_slice(TfliteNode& node) {
  Builder& builder = node.builder;
  const auto& options = node.options<schema::StridedSliceOptions>();
  const Integers starts = node.integers(1);
  const Integers ends = node.integers(2);
  const Integers steps = node.integers(3);
  if (ends.size() != starts.size() || steps.size() != starts.size() ||
      starts.size() > 2 * kMaxRank) {
    refuse("its starts, ends and steps differ in length");
  }
  if (options.end_is_offset()) refuse("ends given as offsets are not supported");
  ValueId x = node.input(0);
  int64_t axis = 0;
  for (size_t i = 0; i < starts.size(); ++i) {
    const auto is_in = [&](int32_t mask) { return (mask >> i & 1) != 0; };
    if (is_in(options.ellipsis_mask())) {
      const int new_axes = std::popcount(static_cast<uint32_t>(options.new_axis_mask()) >> (i + 1));
      axis = static_cast<int64_t>(builder.rank(x) - (starts.size() - i - 1)) + new_axes;
    } else if (is_in(options.new_axis_mask())) {
      x = compose::unsqueeze(builder, x, {axis++});
    } else if (is_in(options.shrink_axis_mask())) {
      x = compose::gather(builder, x, axis, {is_in(options.begin_mask()) ? 0 : starts[i]}, {});
    } else {
      const int64_t far_end = steps[i] > 0 ? INT64_MAX : INT64_MIN;
      x = compose::slice(builder, x, axis++, is_in(options.begin_mask()) ? ~far_end : starts[i],
                         is_in(options.end_mask()) ? far_end : ends[i], steps[i]);
    }
  }
  return x;
}

/// Reads a [count, 2] constant into the axes from `first_axis` on.
Pad padding_of(const TfliteNode& node, size_t index, size_t first_axis, size_t count) {
  const size_t rank = node.shape(0).size();
  const Integers pairs = node.integers(index);
  if (pairs.size() != 2 * count || first_axis + count > rank) {
    refuse("the padding {} does not fit the shape {}", to_string(pairs), to_string(node.shape(0)));
  }
  Pad cells{Integers(rank), Integers(rank)};
  for (size_t i = 0; i < count; ++i) {
    cells.before[first_axis + i] = pairs[2 * i];
    cells.after[first_axis + i] = pairs[2 * i + 1];
  }
  return cells;
}

ValueId import_pad(TfliteNode& node) {
  Pad cells = padding_of(node, 1, 0, node.shape(0).size());
  if (node.has(2)) cells.value = static_cast<float>(node.number(2));
  return compose::pad(node.builder, node.input(0), cells);
}

ValueId import_mirror_pad(TfliteNode& node) {
  const bool is_symmetric = node.options<schema::MirrorPadOptions>().is_symmetric();
  return compose::pad(node.builder, node.input(0), padding_of(node, 1, 0, node.shape(0).size()),
                      is_symmetric ? compose::PadMode::kSymmetric : compose::PadMode::kReflect);
}

ValueId import_depth_to_space(TfliteNode& node) {
  const int64_t block = node.options<schema::DepthToSpaceOptions>().block_size();
  return compose::depth_to_space(node.builder, node.input(0), block, block, Layout::kChannelsLast,
                                 compose::BlockOrder::kCellThenChannel);
}

ValueId import_space_to_depth(TfliteNode& node) {
  return compose::space_to_depth(node.builder, node.input(0),
                                 node.options<schema::SpaceToDepthOptions>().block_size(),
                                 Layout::kChannelsLast, compose::BlockOrder::kCellThenChannel);
}

/// The block sizes of the space-and-batch operators, between which dilated Conv1D layers run.
Integers blocks_of(const TfliteNode& node) {
  Integers blocks = node.integers(1);
  if (element_count(blocks) == 0 || blocks.size() + 2 != node.shape(0).size()) {
    refuse("the blocks {} do not fit the shape {}", to_string(blocks), to_string(node.shape(0)));
  }
  return blocks;
}

ValueId import_space_to_batch(TfliteNode& node) {
  Builder& builder = node.builder;
  const Integers blocks = blocks_of(node);
  const ValueId padded =
      compose::pad(builder, node.input(0), padding_of(node, 2, 1, blocks.size()));
  Shape shape = builder.shape(padded);
  Shape split = {shape[0]};
  for (size_t i = 0; i < blocks.size(); ++i)
    split.insert(split.end(), {shape[i + 1] /= blocks[i], blocks[i]});
  split.push_back(shape.back());
  shape[0] = -1;
  const Integers order = blocks.size() == 1 ? Integers{2, 0, 1, 3} : Integers{2, 4, 0, 1, 3, 5};
  return compose::reshape(
      builder, compose::transpose(builder, compose::reshape(builder, padded, split), order), shape);
}

ValueId import_batch_to_space(TfliteNode& node) {
  Builder& builder = node.builder;
  const Integers blocks = blocks_of(node);
  Shape shape = node.shape(0);
  shape[0] = -1;
  Shape split = blocks;
  split.insert(split.end(), shape.begin(), shape.end());
  const Integers order = blocks.size() == 1 ? Integers{1, 2, 0, 3} : Integers{2, 3, 0, 4, 1, 5};
  for (size_t i = 0; i < blocks.size(); ++i) shape[i + 1] *= blocks[i];
  const ValueId x =
      compose::transpose(builder, compose::reshape(builder, node.input(0), split), order);
  Pad crops = padding_of(node, 2, 1, blocks.size());
  for (Integers* side : {&crops.before, &crops.after}) {
    for (int64_t& cells : *side) cells = -std::clamp<int64_t>(cells, 0, kMaxElements);
  }
  return compose::pad(builder, compose::reshape(builder, x, shape), crops);
}

/// Calls resize(x, axis, size, position), where position(cell) is that of the cell's centre if the
/// options ask for half pixels, and otherwise of its corner.
template <typename Options, typename Resize>
ValueId resize_image(TfliteNode& node, ValueId x, Resize&& resize) {
  const Options& options = node.options<Options>();
  const Integers sizes = node.integers(1);
  if (sizes.size() != 2 || element_count(sizes) == 0 || node.shape(0).size() != 4) {
    refuse("the shape {} cannot be resized to {}", to_string(node.shape(0)), to_string(sizes));
  }
  for (const int axis : {1, 2}) {
    const int64_t size = sizes[axis - 1];
    const int64_t ends = options.align_corners() && size > 1 ? 1 : 0;
    const float ratio =
        static_cast<float>(node.shape(0)[axis] - ends) / static_cast<float>(size - ends);
    const float offset = options.half_pixel_centers() ? 0.5F : 0;
    x = resize(x, axis, size,
               [=](int64_t cell) { return (static_cast<float>(cell) + offset) * ratio; });
  }
  return x;
}

ValueId import_resize_nearest(TfliteNode& node) {
  const bool rounds = node.options<schema::NearestOptions>().align_corners();
  return resize_image<schema::NearestOptions>(
      node, node.input(0), [&](ValueId x, int axis, int64_t size, auto position) {
        return compose::pick(node.builder, x, axis, size, [&](int64_t cell) {
          return static_cast<int64_t>(rounds ? std::round(position(cell)) : position(cell));
        });
      });
}

ValueId import_resize_bilinear(TfliteNode& node) {
  const float offset = node.options<schema::BilinearOptions>().half_pixel_centers() ? 0.5F : 0;
  return resize_image<schema::BilinearOptions>(
      node, node.real(0), [&](ValueId x, int axis, int64_t size, auto position) {
        return compose::interpolate(node.builder, x, axis, size,
                                    [&](int64_t cell) { return position(cell) - offset; });
      });
}

}  // namespace

Importers movement_importers() {
  return {
      {"BATCH_TO_SPACE_ND", import_batch_to_space},
      {"BROADCAST_ARGS", import_broadcast_shapes},
      {"BROADCAST_TO", import_broadcast},
      {"CONCATENATION", import_concatenation},
      {"DEPTH_TO_SPACE", import_depth_to_space},
      {"EXPAND_DIMS", import_expand_dims},
      {"FILL", import_fill},
      {"MIRROR_PAD", import_mirror_pad},
      {"PACK", import_pack},
      {"PAD", import_pad},
      {"PADV2", import_pad},
      {"RANGE", import_range},
      {"RANK", import_rank},
      {"RESHAPE", import_reshape},
      {"RESIZE_BILINEAR", import_resize_bilinear},
      {"RESIZE_NEAREST_NEIGHBOR", import_resize_nearest},
      {"REVERSE_V2", import_reverse},
      {"SHAPE", import_shape},
      {"SLICE", import_slice},
      {"SPACE_TO_BATCH_ND", import_space_to_batch},
      {"SPACE_TO_DEPTH", import_space_to_depth},
      {"SPLIT", import_split},
      {"SPLIT_V", import_split_by_sizes},
      {"SQUEEZE", import_squeeze},
      {"STRIDED_SLICE", import_strided_slice},
      {"TILE", import_tile},
      {"TRANSPOSE", import_transpose},
      {"UNPACK", import_unpack},
      {"ZEROS_LIKE", import_zeros_like},
  };
}

}  // namespace dunnock::tflite
