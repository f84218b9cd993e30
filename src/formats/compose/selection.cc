#include "formats/compose/selection.h"

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "formats/compose/math.h"
#include "formats/constants.h"

namespace dunnock::compose {
namespace {

void expect_indices(const Value& indices) {
  const DType dtype = indices.encoding.dtype;
  if (indices.is_quantized() || (dtype != DType::kInt32 && dtype != DType::kInt64))
    refuse("its indices are {}, but must be int32 or int64", to_string(indices.encoding));
}

// Lays both sides end to end and gathers from them. Multiplying by the mask instead would turn an
// infinity on the side that is not chosen into NaN.
ValueId where_by_constant(Builder& builder, ValueId condition, ValueId if_true, ValueId if_false,
                          const Shape& shape) {
  const Shape mask_shape = builder.shape(condition);
  const auto first_varying =
      std::find_if(mask_shape.begin(), mask_shape.end(), [](int64_t size) { return size != 1; });
  const auto axis = static_cast<int>(std::ssize(shape) - (mask_shape.end() - first_varying));
  const Shape cells(shape.begin() + axis, shape.end());
  const int64_t count = element_count(cells);
  Shape rows(shape.begin(), shape.begin() + axis);
  rows.push_back(count);
  const auto as_rows = [&](ValueId x) { return reshape(builder, expand(builder, x, shape), rows); };

  const bool is_swapped = builder[if_true].is_constant();
  const ValueId first = as_rows(is_swapped ? if_false : if_true);
  const ValueId second = is_swapped ? if_true : if_false;
  // One number needs one cell, whatever the batch is. Indices past the end stop there.
  ValueId both = 0;
  if (builder[second].is_constant() && builder[second].size() == 1) {
    Pad cell{Integers(rows.size()), Integers(rows.size()),
             static_cast<float>(reals_of(builder[second])[0])};
    cell.after.back() = 1;
    both = pad(builder, first, cell);
  } else {
    both = concat(builder, {first, as_rows(second)}, axis);
  }
  const ValueId mask_id = expand(builder, condition, cells);
  const std::vector<double> mask = reals_of(builder[mask_id]);
  const auto source = [&](int64_t i) { return (mask[i] != 0) != is_swapped ? i : count + i; };
  return reshape(builder, pick(builder, both, axis, count, source), shape);
}

/// Each index times the stride. Looking that up checks the index, and resolves a negative one.
ValueId offsets_of(Builder& builder, ValueId indices, int64_t size, int64_t stride) {
  return take(builder, multiples(builder, size, stride), 0, indices);
}

/// Where the elements that take_along() reads lie in the flattened tensor.
ValueId positions_along(Builder& builder, const Shape& shape, int64_t stated_axis,
                        ValueId indices) {
  const int axis = resolve_axis(stated_axis, shape.size());
  StridedView view = StridedView::whole(shape);
  view.shape = builder.shape(indices);
  bool fits = view.shape.size() == shape.size();
  for (int i = 0; fits && i < std::ssize(shape); ++i) fits = i == axis || view.shape[i] <= shape[i];
  if (!fits)
    refuse("its indices {} do not fit the shape {}", to_string(view.shape), to_string(shape));
  const int64_t stride = std::exchange(view.strides[axis], 0);
  view.shape[axis] = 1;
  expect_foldable(view.shape);
  Integers starts(element_count(view.shape));
  view.for_each([&](int64_t i, int64_t position) { starts[i] = position; });
  const ValueId offsets = offsets_of(builder, indices, shape[axis], stride);
  return apply(builder, Binary::kAdd, offsets, builder.constant(Tensor(view.shape, starts)));
}

/// How many axes of `shape` the batch axes and the positions in `indices` span.
size_t indexed_axes(const Shape& shape, const Shape& indices, int64_t batch_axes) {
  const bool fits = batch_axes >= 0 && batch_axes < std::ssize(indices) && indices.back() > 0 &&
                    batch_axes + indices.back() <= std::ssize(shape) &&
                    std::equal(indices.begin(), indices.begin() + batch_axes, shape.begin());
  if (!fits) refuse("its indices {} do not fit the shape {}", to_string(indices), to_string(shape));
  return batch_axes + indices.back();
}

/// Merges the first axes into one.
ValueId as_rows(Builder& builder, ValueId x, size_t axes) {
  const Shape shape = builder.shape(x);
  Shape rows(shape.begin() + axes, shape.end());
  rows.insert(rows.begin(), extent(shape, 0, axes));
  return reshape(builder, x, rows);
}

/// The rows that take_at() reads, once the indexed axes are one.
ValueId rows_at(Builder& builder, const Shape& shape, ValueId indices, int64_t batch_axes) {
  const size_t axes = indexed_axes(shape, builder.shape(indices), batch_axes);
  Shape samples(shape.begin(), shape.begin() + batch_axes);
  samples.resize(builder.rank(indices) - 1, 1);
  ValueId rows =
      reshape(builder, multiples(builder, element_count(samples), extent(shape, batch_axes, axes)),
              samples);
  for (size_t axis = batch_axes; axis < axes; ++axis) {
    const ValueId part =
        gather(builder, indices, -1, {static_cast<int64_t>(axis) - batch_axes}, {});
    const ValueId offsets = offsets_of(builder, part, shape[axis], extent(shape, axis + 1, axes));
    rows = axis == 0 ? offsets : apply(builder, Binary::kAdd, offsets, rows);
  }
  return rows;
}

bool is_a_run(const Integers& cells) {
  return std::ranges::adjacent_find(cells, [](int64_t a, int64_t b) { return b != a + 1; }) ==
         cells.end();
}

ValueId read_cells(Builder& builder, ValueId x, int axis, const Integers& cells) {
  if (is_a_run(cells)) return slice(builder, x, axis, cells.front(), cells.back() + 1);
  return gather(builder, x, axis, cells, {std::ssize(cells)});
}

/// x[..., cells, ...] = updates.
ValueId write_cells(Builder& builder, ValueId x, int axis, const Integers& cells, ValueId updates) {
  const int64_t size = builder[x].shape[axis];
  if (is_a_run(cells)) {
    if (std::ssize(cells) == size) return updates;
    const ValueId before = slice(builder, x, axis, 0, cells.front());
    return concat(builder, {before, updates, slice(builder, x, axis, cells.back() + 1, size)},
                  axis);
  }
  expect_foldable({size});
  Integers sources(size);
  std::iota(sources.begin(), sources.end(), 0);
  for (int64_t i = 0; i < std::ssize(cells); ++i) sources[cells[i]] = size + i;
  return gather(builder, concat(builder, {x, updates}, axis), axis, sources, {size});
}

/// Cells on each of the first axes, which stand for all of their combinations in row-major order.
using Grid = std::vector<Integers>;

/// The grid whose points are the rows, if there is one. Assigning to a slice gives such rows.
std::optional<Grid> grid_of(const Integers& rows, const Shape& sizes) {
  Grid grid(sizes.size());
  size_t period = 1;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    const int64_t stride = extent(sizes, axis + 1, sizes.size());
    const int64_t outer = stride * sizes[axis];
    for (size_t i = 0; i < rows.size() && rows[i] / outer == rows[0] / outer; i += period)
      grid[axis].push_back(rows[i] % outer / stride);
    for (size_t i = 0; i < rows.size(); ++i) {
      if (rows[i] % outer / stride != grid[axis][i / period % grid[axis].size()])
        return std::nullopt;
    }
    period *= grid[axis].size();
  }
  return period == rows.size() ? std::optional(grid) : std::nullopt;
}

ValueId write_grid(Builder& builder, ValueId x, const Grid& grid, int axis, ValueId updates) {
  if (axis == std::ssize(grid)) return reshape(builder, updates, builder.shape(x));
  const ValueId part = read_cells(builder, x, axis, grid[axis]);
  return write_cells(builder, x, axis, grid[axis],
                     write_grid(builder, part, grid, axis + 1, updates));
}

/// Writes the rows that `x` has once its first `axes` axes are one.
ValueId put_rows(Builder& builder, ValueId x, size_t axes, ValueId rows, ValueId updates,
                 Scatter op) {
  const Shape shape = builder.shape(x);
  const ValueId table = as_rows(builder, x, axes);
  op.infer(std::vector{builder.shape(table), builder.shape(rows), builder.shape(updates)});
  if (builder[updates].size() == 0) return x;
  if (!builder[rows].is_constant() || op.merge != Scatter::kReplace)
    return reshape(builder, builder.add(op, {table, rows, updates}), shape);

  const Integers cells = integers_in(*builder[rows].constant);
  if (const std::optional<Grid> grid = grid_of(cells, {shape.begin(), shape.begin() + axes}))
    return write_grid(builder, x, *grid, 0, updates);
  return reshape(builder, write_grid(builder, table, {cells}, 0, updates), shape);
}

}  // namespace

ValueId where(Builder& builder, ValueId condition, ValueId if_true, ValueId if_false) {
  if (builder[if_true].encoding.dtype == DType::kBool) {
    // Runtimes have no Where for bools.
    const ValueId first = apply(builder, Binary::kAnd, condition, if_true);
    const ValueId opposite = apply(builder, Unary::kNot, condition);
    return apply(builder, Binary::kOr, first, apply(builder, Binary::kAnd, opposite, if_false));
  }
  const bool folds = builder[if_true].is_constant() && builder[if_false].is_constant();
  if (!builder[condition].is_constant() || folds || builder[if_true].is_plain_integer())
    return builder.add(Select{}, {condition, if_true, if_false});

  const Shape shape = Select{}.infer(
      std::vector{builder.shape(condition), builder.shape(if_true), builder.shape(if_false)});
  const std::vector<double> mask = reals_of(builder[condition]);
  const auto falses = std::ranges::count(mask, 0.0);
  if (falses == 0 || falses == std::ssize(mask))
    return expand(builder, falses == 0 ? if_true : if_false, shape);
  return where_by_constant(builder, condition, if_true, if_false, shape);
}

ValueId take(Builder& builder, ValueId x, int64_t axis, ValueId indices) {
  const Value index = builder[indices];
  expect_indices(index);
  if (index.is_constant())
    return gather(builder, x, axis, integers_in(*index.constant), index.shape);
  const Lookup op{resolve_axis(axis, builder.rank(x))};
  const Encoding encoding = builder[x].encoding;
  if (builder[x].is_constant() || !encoding.is_quantized()) return builder.add(op, {x, indices});
  return builder.add(Identity{}, {builder.add(op, {as_floats(builder, x), indices})}, encoding);
}

ValueId take_along(Builder& builder, ValueId x, int64_t axis, ValueId indices) {
  const ValueId positions = positions_along(builder, builder.shape(x), axis, indices);
  return take(builder, reshape(builder, x, {builder[x].size()}), 0, positions);
}

ValueId take_at(Builder& builder, ValueId x, ValueId indices, int64_t batch_axes) {
  const Shape shape = builder.shape(x);
  const ValueId rows = rows_at(builder, shape, indices, batch_axes);
  const size_t axes = indexed_axes(shape, builder.shape(indices), batch_axes);
  return take(builder, as_rows(builder, x, axes), 0, rows);
}

ValueId put_along(Builder& builder, ValueId x, int64_t axis, ValueId indices, ValueId updates,
                  Scatter op) {
  const ValueId positions = positions_along(builder, builder.shape(x), axis, indices);
  return put_rows(builder, x, builder.rank(x), positions, updates, op);
}

ValueId put_at(Builder& builder, ValueId x, ValueId indices, ValueId updates, Scatter op) {
  const Shape shape = builder.shape(x);
  const size_t axes = indexed_axes(shape, builder.shape(indices), 0);
  return put_rows(builder, x, axes, rows_at(builder, shape, indices, 0), updates, op);
}

ValueId one_hot(Builder& builder, ValueId indices, int64_t axis, int64_t depth, ValueId on,
                ValueId off) {
  const size_t rank = builder.rank(indices) + 1;
  Shape along_axis(rank - resolve_axis(axis, rank), 1);
  along_axis[0] = depth;
  const ValueId cells =
      reshape(builder, multiples(builder, std::max<int64_t>(depth, 0), 1), along_axis);
  const ValueId wanted = unsqueeze(builder, cast(builder, indices, DType::kInt64), {axis});
  return where(builder, apply(builder, Binary::kEqual, wanted, cells), on, off);
}

ValueId arg_extreme(Builder& builder, ValueId x, int64_t axis, bool takes_largest, DType dtype) {
  const TopIndices op{resolve_axis(axis, builder.rank(x)), 1, takes_largest};
  return squeeze(builder, builder.add(op, {x}, Encoding{dtype}), {axis});
}

ValueId lower_triangle(Builder& builder, int64_t rows, int64_t columns, int64_t diagonal) {
  expect_foldable({rows, columns});
  Tensor mask(DType::kBool, {rows, columns});
  for (int64_t i = 0; i < mask.size(); ++i)
    mask.set(i, i % columns - i / columns <= diagonal ? 1 : 0);
  return builder.constant(std::move(mask));
}

}  // namespace dunnock::compose
