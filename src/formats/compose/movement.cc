#include "formats/compose/movement.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "formats/constants.h"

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

bool is_same_for_all_samples(const Value& value) {
  if (!is_real_constant(value) || value.encoding.is_per_axis() || value.size() == 0) return false;
  const std::span<const std::byte> bytes = value.constant->bytes();
  const size_t sample = bytes.size() / value.shape[0];
  return std::equal(bytes.begin() + sample, bytes.end(), bytes.begin());
}

/// Joins floats with a constant that is repeated for each sample, such as a class token. Padding
/// both and adding them broadcasts over any batch, which a Concat does not.
std::optional<ValueId> join_for_any_batch(Builder& builder, const std::vector<ValueId>& parts,
                                          int axis) {
  if (!builder.has_free_batch || axis == 0 || parts.size() != 2) return std::nullopt;
  const size_t repeated = builder[parts[0]].is_constant() ? 0 : 1;
  const Value& other = builder[parts[1 - repeated]];
  if (other.is_constant() || other.encoding != Encoding{}) return std::nullopt;
  const std::vector<Shape> shapes = {builder.shape(parts[0]), builder.shape(parts[1])};
  const Integers none(Concat{axis}.infer(shapes).size());
  if (!is_same_for_all_samples(builder[parts[repeated]])) return std::nullopt;

  std::vector<ValueId> terms = parts;
  terms[repeated] = slice(builder, parts[repeated], 0, 0, 1);
  for (const size_t i : {0, 1}) {
    Pad cells{none, none};
    (i == 0 ? cells.after : cells.before)[axis] = shapes[1 - i][axis];
    terms[i] = pad(builder, terms[i], cells);
  }
  return builder.add(Binary{Binary::kAdd}, terms);
}

/// The axes of an image that is cut into blocks. Rows and columns count blocks.
enum BlockAxis : uint8_t { kSample, kChannel, kRow, kColumn, kCellY, kCellX };
using BlockAxes = std::array<BlockAxis, 6>;
using BlockSizes = std::array<int64_t, 6>;

BlockAxes axes_in_space(Layout layout) {
  if (layout == Layout::kChannelsLast) return {kSample, kRow, kCellY, kColumn, kCellX, kChannel};
  return {kSample, kChannel, kRow, kCellY, kColumn, kCellX};
}

BlockAxes axes_in_depth(Layout layout, BlockOrder order) {
  BlockAxes axes = {kSample, kChannel, kCellY, kCellX, kRow, kColumn};
  if (order == BlockOrder::kCellThenChannel)
    axes = {kSample, kCellY, kCellX, kChannel, kRow, kColumn};
  if (layout == Layout::kChannelsLast) std::rotate(axes.begin() + 1, axes.end() - 2, axes.end());
  return axes;
}

ValueId reorder_blocks(Builder& builder, ValueId x, const BlockSizes& sizes, const BlockAxes& from,
                       const BlockAxes& to) {
  Shape shape;
  for (const BlockAxis axis : from) shape.push_back(sizes[axis]);
  Integers permutation;
  for (const BlockAxis axis : to)
    permutation.push_back(std::find(from.begin(), from.end(), axis) - from.begin());
  return transpose(builder, reshape(builder, x, shape), permutation);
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

ValueId reversed(Builder& builder, ValueId x, int64_t axis) {
  return slice(builder, x, axis, INT64_MAX, INT64_MIN, -1);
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
  if (clamp.is_open() && encoding.value_or(Encoding{}) == Encoding{}) {
    if (const std::optional<ValueId> joined = join_for_any_batch(builder, parts, op.axis))
      return *joined;
  }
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

ValueId resample(Builder& builder, ValueId x, int axis, int64_t size,
                 const std::function<std::vector<Tap>(int64_t)>& taps) {
  std::vector<std::vector<Tap>> cells;
  size_t most = 1;
  for (int64_t i = 0; i < size; ++i) {
    most = std::max(most, cells.emplace_back(taps(i)).size());
    expect_foldable({size, static_cast<int64_t>(most)});
  }
  for (std::vector<Tap>& cell : cells) cell.resize(most, {cell.empty() ? 0 : cell[0].source, 0});
  Shape along_axis(builder.rank(x) - axis, 1);
  along_axis[0] = size;
  std::optional<ValueId> sum;
  for (size_t tap = 0; tap < most; ++tap) {
    std::vector<float> weights(size);
    for (int64_t i = 0; i < size; ++i) weights[i] = cells[i][tap].weight;
    const ValueId picked =
        pick(builder, x, axis, size, [&](int64_t i) { return cells[i][tap].source; });
    const ValueId term =
        builder.add(Binary{Binary::kMul}, {picked, builder.constant(Tensor(along_axis, weights))});
    sum = sum ? builder.add(Binary{Binary::kAdd}, {*sum, term}) : term;
  }
  return *sum;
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
  const BlockSizes sizes = {in.batch, channels, in.height, in.width, block_height, block_width};
  x = reorder_blocks(builder, x, sizes, axes_in_depth(layout, order), axes_in_space(layout));
  const ImageShape out{in.batch, in.height * block_height, in.width * block_width, channels,
                       layout};
  return reshape(builder, x, out.shape());
}

ValueId space_to_depth(Builder& builder, ValueId x, int64_t block, Layout layout,
                       BlockOrder order) {
  expect_in_range(block, 1, "block size");
  const ImageShape in = ImageShape::of(builder.shape(x), layout);
  const BlockSizes sizes = {in.batch,         in.channels, in.height / block,
                            in.width / block, block,       block};
  x = reorder_blocks(builder, x, sizes, axes_in_space(layout), axes_in_depth(layout, order));
  const ImageShape out{in.batch, sizes[kRow], sizes[kColumn], in.channels * block * block, layout};
  return reshape(builder, x, out.shape());
}

}  // namespace dunnock::compose
