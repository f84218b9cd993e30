#include "formats/compose/movement.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"

namespace dunnock::compose {
namespace {

void expect_in_range(int64_t value, int64_t least, std::string_view what) {
  if (value < least || value > kMaxElements) refuse("the {} {} is out of range", what, value);
}

int64_t modulo(int64_t value, int64_t period) { return (value % period + period) % period; }

int64_t padding_source(PadMode mode, int64_t position, int64_t size) {
  if (mode == PadMode::kEdge || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  if (mode == PadMode::kWrap) return modulo(position, size);
  const int64_t repeated_ends = mode == PadMode::kSymmetric ? 1 : 0;
  const int64_t period = 2 * (size - 1 + repeated_ends);
  const int64_t phase = modulo(position, period);
  return phase < size ? phase : period - phase - repeated_ends;
}

}  // namespace

std::vector<int> resolve_axes(const Integers& axes, size_t rank) {
  std::vector<int> resolved;
  for (const int64_t axis : axes) resolved.push_back(resolve_axis(axis, rank));
  std::sort(resolved.begin(), resolved.end());
  if (std::adjacent_find(resolved.begin(), resolved.end()) != resolved.end()) {
    refuse("the axes {} name one twice", to_string(axes));
  }
  return resolved;
}

ValueId reshape(Builder& builder, ValueId x, const Shape& shape) {
  const Shape from = builder.shape(x);
  const Shape to = Reshape{shape}.infer({&from, 1});
  return to == from ? x : builder.add(Reshape{to}, {x});
}

ValueId squeeze(Builder& builder, ValueId x, const Integers& axes) {
  Shape shape = builder.shape(x);
  for (const int axis : resolve_axes(axes, shape.size())) {
    if (shape[axis] != 1)
      refuse("axis {} of {} is not of size 1", axis, to_string(builder.shape(x)));
    shape[axis] = -1;
  }
  std::erase(shape, axes.empty() ? 1 : -1);
  return reshape(builder, x, shape);
}

ValueId unsqueeze(Builder& builder, ValueId x, const Integers& axes) {
  Shape shape = builder.shape(x);
  for (const int axis : resolve_axes(axes, shape.size() + axes.size())) {
    shape.insert(shape.begin() + axis, 1);
  }
  return reshape(builder, x, shape);
}

ValueId transpose(Builder& builder, ValueId x, const Integers& permutation) {
  Transpose op;
  for (const int64_t axis : permutation)
    op.permutation.push_back(resolve_axis(axis, builder.rank(x)));
  const Shape shape = builder.shape(x);
  op.infer({&shape, 1});
  return std::is_sorted(op.permutation.begin(), op.permutation.end()) ? x : builder.add(op, {x});
}

ValueId transpose_matrices(Builder& builder, ValueId x) {
  Integers permutation(builder.rank(x));
  std::iota(permutation.begin(), permutation.end(), 0);
  std::swap(permutation[resolve_axis(-2, permutation.size())], permutation[permutation.size() - 1]);
  return transpose(builder, x, permutation);
}

ValueId slice(Builder& builder, ValueId x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  if (step == 0) refuse("it slices with a step of 0");
  const int resolved = resolve_axis(axis, builder.rank(x));
  const int64_t size = builder[x].shape[resolved];
  step = std::clamp(step, -kMaxElements, kMaxElements);
  const int64_t least = step > 0 ? 0 : -1;
  const auto bound = [&](int64_t index) {
    return std::clamp(index < 0 ? index + size : index, least, size + least);
  };
  const int64_t distance = step > 0 ? bound(end) - bound(start) : bound(start) - bound(end);
  const int64_t count = ceil_div(std::max<int64_t>(distance, 0), std::abs(step));
  if (count == size && step > 0) return x;
  return builder.add(Slice{resolved, bound(start), count, count > 1 ? step : 1}, {x});
}

std::vector<ValueId> split(Builder& builder, ValueId x, int64_t axis, const Integers& sizes) {
  std::vector<ValueId> parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    expect_in_range(size, 0, "size");
    parts.push_back(slice(builder, x, axis, start, start + size));
    start += size;
  }
  if (start != builder[x].shape[resolve_axis(axis, builder.rank(x))]) {
    refuse("axis {} of {} does not split into {}", axis, to_string(builder.shape(x)),
           to_string(sizes));
  }
  return parts;
}

ValueId concat(Builder& builder, std::vector<ValueId> parts, int64_t axis,
               std::optional<Encoding> encoding, Clamp clamp) {
  const Concat op{resolve_axis(axis, builder.rank(parts[0]))};
  const auto is_empty = [&](ValueId part) { return builder[part].size() == 0; };
  if (!std::all_of(parts.begin(), parts.end(), is_empty)) std::erase_if(parts, is_empty);
  return builder.add(op, std::move(parts), std::move(encoding), clamp);
}

ValueId gather(Builder& builder, ValueId x, int64_t axis, Integers indices,
               const Shape& index_shape) {
  Shape shape = builder.shape(x);
  const int resolved = resolve_axis(axis, shape.size());
  for (int64_t& index : indices) index += index < 0 ? shape[resolved] : 0;
  shape.insert(shape.erase(shape.begin() + resolved), index_shape.begin(), index_shape.end());
  const Op op = indices.size() == 1 ? Op{Slice{resolved, indices[0], 1}}
                                    : Op{Gather{resolved, std::move(indices)}};
  return reshape(builder, builder.add(op, {x}), shape);
}

ValueId pick(Builder& builder, ValueId x, int axis, int64_t size,
             const std::function<int64_t(int64_t)>& source) {
  const int64_t input_size = builder[x].shape[axis];
  if (input_size == 0 && size > 0) refuse("its input {} is empty", to_string(builder.shape(x)));
  expect_foldable({size});
  Gather op{axis, Integers(size)};
  for (int64_t i = 0; i < size; ++i)
    op.indices[i] = std::clamp<int64_t>(source(i), 0, input_size - 1);
  bool is_identity = size == input_size;
  for (int64_t i = 0; i < size; ++i) is_identity &= op.indices[i] == i;
  return is_identity ? x : builder.add(std::move(op), {x});
}

ValueId interpolate(Builder& builder, ValueId x, int axis, int64_t size,
                    const std::function<float(int64_t)>& position) {
  const auto below = [&](int64_t i) { return static_cast<int64_t>(std::floor(position(i))); };
  const ValueId lower = pick(builder, x, axis, size, below);
  std::vector<float> shares(size);
  for (int64_t i = 0; i < size; ++i) shares[i] = position(i) - std::floor(position(i));
  if (std::count(shares.begin(), shares.end(), 0.0F) == size) return lower;

  const ValueId upper = pick(builder, x, axis, size, [&](int64_t i) { return below(i) + 1; });
  Shape along_axis(builder.rank(x) - axis, 1);
  along_axis[0] = size;
  const ValueId weights = builder.constant(Tensor(along_axis, shares));
  const ValueId rise = builder.add(Binary{Binary::kSub}, {upper, lower});
  return builder.add(Binary{Binary::kAdd},
                     {lower, builder.add(Binary{Binary::kMul}, {rise, weights})});
}

ValueId tile(Builder& builder, ValueId x, const Integers& repeats) {
  const Shape shape = builder.shape(x);
  if (repeats.size() != shape.size()) {
    refuse("the repeats {} do not fit the shape {}", to_string(repeats), to_string(shape));
  }
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    expect_in_range(repeats[axis], 0, "repeat count");
    if (repeats[axis] == 1) continue;
    x = pick(builder, x, axis, shape[axis] * repeats[axis],
             [&](int64_t i) { return i % shape[axis]; });
  }
  return x;
}

ValueId expand(Builder& builder, ValueId x, const Shape& shape) {
  Shape from = builder.shape(x);
  Integers repeats = broadcast(from, shape);
  from.insert(from.begin(), repeats.size() - from.size(), 1);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != 1) repeats[axis] = 1;
  }
  return tile(builder, reshape(builder, x, from), repeats);
}

ValueId pad(Builder& builder, ValueId x, Pad cells, PadMode mode) {
  bool is_left_to_pad = false;
  for (int axis = 0; axis < builder.rank(x); ++axis) {
    int64_t& before = cells.before[axis];
    int64_t& after = cells.after[axis];
    const int64_t whole = builder[x].shape[axis];
    for (const int64_t count : {before, after}) expect_in_range(count, -whole, "padding");
    x = slice(builder, x, axis, std::max<int64_t>(-before, 0), whole + std::min<int64_t>(after, 0));
    before = std::max<int64_t>(before, 0);
    after = std::max<int64_t>(after, 0);
    if (before + after == 0) continue;
    is_left_to_pad = mode == PadMode::kConstant;
    if (is_left_to_pad) continue;
    const int64_t size = builder[x].shape[axis];
    x = pick(builder, x, axis, before + size + after,
             [&](int64_t i) { return padding_source(mode, i - before, size); });
  }
  return is_left_to_pad ? builder.add(std::move(cells), {x}) : x;
}

ValueId depth_to_space(Builder& builder, ValueId x, int64_t block_height, int64_t block_width,
                       Layout layout, BlockOrder order) {
  for (const int64_t size : {block_height, block_width}) expect_in_range(size, 1, "block size");
  const ImageShape in = ImageShape::of(builder.shape(x), layout);
  const int64_t channels = in.channels / (block_height * block_width);
  const bool is_cell_first = order == BlockOrder::kCellThenChannel;
  Shape blocks = is_cell_first ? Shape{block_height, block_width, channels}
                               : Shape{channels, block_height, block_width};
  Integers permutation;
  if (layout == Layout::kChannelsLast) {
    blocks.insert(blocks.begin(), {in.batch, in.height, in.width});
    permutation = is_cell_first ? Integers{0, 1, 3, 2, 4, 5} : Integers{0, 1, 4, 2, 5, 3};
  } else {
    blocks.insert(blocks.begin(), in.batch);
    blocks.insert(blocks.end(), {in.height, in.width});
    permutation = is_cell_first ? Integers{0, 3, 4, 1, 5, 2} : Integers{0, 1, 4, 2, 5, 3};
  }
  const ImageShape out{in.batch, in.height * block_height, in.width * block_width, channels,
                       layout};
  return reshape(builder, transpose(builder, reshape(builder, x, blocks), permutation),
                 out.shape());
}

ValueId space_to_depth(Builder& builder, ValueId x, int64_t block, Layout layout) {
  expect_in_range(block, 1, "block size");
  const ImageShape in = ImageShape::of(builder.shape(x), layout);
  const bool is_last = layout == Layout::kChannelsLast;
  Shape blocks = {in.batch, in.height / block, block, in.width / block, block};
  blocks.insert(is_last ? blocks.end() : blocks.begin() + 1, in.channels);
  x = transpose(builder, reshape(builder, x, blocks),
                is_last ? Integers{0, 1, 3, 2, 4, 5} : Integers{0, 3, 5, 1, 2, 4});
  const ImageShape out{in.batch, in.height / block, in.width / block, in.channels * block * block,
                       layout};
  return reshape(builder, x, out.shape());
}

}  // namespace dunnock::compose
