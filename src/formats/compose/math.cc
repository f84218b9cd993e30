#include "formats/compose/math.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "formats/constants.h"

namespace dunnock::compose {

ValueId number_like(Builder& builder, ValueId x, double value) {
  Tensor tensor(builder[x].is_plain_integer() ? builder[x].encoding.dtype : DType::kFloat32, {});
  tensor.set(0, value);
  return builder.constant(std::move(tensor));
}

ValueId as_floats(Builder& builder, ValueId x) {
  const bool has_codes = builder[x].is_quantized() && !builder[x].is_constant();
  return has_codes ? builder.add(Identity{}, {x}, Encoding{}) : x;
}

ValueId cast(Builder& builder, ValueId x, DType to) {
  const Encoding from = builder[x].encoding;
  // Weights stay as small as they came.
  if (from == Encoding{to} || (is_real_constant(builder[x]) && to == DType::kFloat32)) return x;
  const bool may_wrap = builder[x].is_plain_integer() && from.dtype != DType::kBool &&
                        size_of(from.dtype) >= size_of(to);
  if (may_wrap && (to == DType::kInt8 || to == DType::kUint8 || to == DType::kInt16)) {
    const double period = to == DType::kInt16 ? 1 << 16 : 1 << 8;
    x = cast(builder, x, DType::kInt64);
    const ValueId lowest = number_like(builder, x, to == DType::kUint8 ? 0 : -period / 2);
    x = apply(builder, Binary::kSub, x, lowest);
    x = apply(builder, Binary::kMod, x, number_like(builder, x, period));
    x = apply(builder, Binary::kAdd, x, lowest);
  }
  return builder.add(Identity{}, {x}, Encoding{to});
}

ValueId times(Builder& builder, ValueId x, float factor) {
  return factor == 1 ? x : apply(builder, Binary::kMul, x, builder.scalar(factor));
}

Integers axes_from(int64_t first, size_t rank) {
  const int resolved = resolve_axis(first, rank);
  Integers axes(rank - resolved);
  std::iota(axes.begin(), axes.end(), resolved);
  return axes;
}

ValueId reduce(Builder& builder, ValueId x, Reduction reduction, const Integers& axes,
               bool keeps_axes, std::optional<Encoding> encoding) {
  if (axes.empty()) return x;
  const ValueId result =
      builder.add(Reduce{reduction, resolve_axes(axes, builder.rank(x))}, {x}, std::move(encoding));
  return keeps_axes ? result : squeeze(builder, result, axes);
}

ValueId product(Builder& builder, ValueId x, const Integers& axes, bool keeps_axes) {
  if (axes.empty()) return x;
  for (const int axis : resolve_axes(axes, builder.rank(x))) {
    for (int64_t size = builder[x].shape[axis]; size != 1; size = builder[x].shape[axis]) {
      const int64_t half = std::max<int64_t>(ceil_div(size, 2), 1);
      Pad ones{Integers(builder.rank(x)), Integers(builder.rank(x)), 1};
      ones.after[axis] = 2 * half - size;
      const std::vector<ValueId> halves = split(builder, pad(builder, x, ones), axis, {half, half});
      x = apply(builder, Binary::kMul, halves[0], halves[1]);
    }
  }
  return keeps_axes ? x : squeeze(builder, x, axes);
}

ValueId reduce_bools(Builder& builder, ValueId x, bool needs_all, const Integers& axes,
                     bool keeps_axes) {
  const ValueId extreme = reduce(builder, cast(builder, x, DType::kFloat32),
                                 needs_all ? Reduction::kMin : Reduction::kMax, axes, keeps_axes);
  return apply(builder, Binary::kGreater, extreme, builder.scalar(0));
}

ValueId running_sum(Builder& builder, ValueId x, int64_t axis, bool is_exclusive,
                    bool is_reversed) {
  const int resolved = resolve_axis(axis, builder.rank(x));
  const int64_t size = builder[x].shape[resolved];
  const auto shifted = [&](int64_t distance) {
    Pad cells{Integers(builder.rank(x)), Integers(builder.rank(x))};
    cells.before[resolved] = is_reversed ? -distance : distance;
    cells.after[resolved] = -cells.before[resolved];
    return pad(builder, x, cells);
  };
  if (is_exclusive && size > 0) x = shifted(1);
  for (int64_t distance = 1; distance < size; distance *= 2)
    x = apply(builder, Binary::kAdd, x, shifted(distance));
  return x;
}

ValueId multiples(Builder& builder, int64_t count, int64_t stride) {
  expect_foldable({count});
  Integers values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = i * stride;
  return builder.constant(Tensor({count}, values));
}

ValueId range(Builder& builder, DType dtype, double start, double limit, double step) {
  const double count = std::max(std::ceil((limit - start) / step), 0.0);
  if (!(count <= kMaxFoldedElements)) {
    refuse("a range from {} to {} in steps of {} is too long", start, limit, step);
  }
  Tensor tensor(dtype, {static_cast<int64_t>(count)});
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, start + static_cast<double>(i) * step);
  return builder.constant(std::move(tensor));
}

ValueId normalize_rms(Builder& builder, ValueId x, const Integers& axes, float epsilon) {
  const ValueId power = reduce(builder, square(builder, x), Reduction::kMean, axes);
  const ValueId padded = apply(builder, Binary::kAdd, power, builder.scalar(epsilon));
  return apply(builder, Binary::kDiv, x, apply(builder, Unary::kSqrt, padded));
}

ValueId standardize(Builder& builder, ValueId x, const Integers& axes, float epsilon) {
  const ValueId mean = reduce(builder, x, Reduction::kMean, axes);
  return normalize_rms(builder, apply(builder, Binary::kSub, x, mean), axes, epsilon);
}

ValueId normalize_l2(Builder& builder, ValueId x, int64_t axis, float least_norm) {
  const ValueId power = reduce(builder, square(builder, x), Reduction::kSum, {axis});
  const ValueId norm = builder.add(Unary{Unary::kSqrt}, {power}, std::nullopt, {.min = least_norm});
  return apply(builder, Binary::kDiv, x, norm);
}

// Averages the squares of neighbouring channels by pooling over them as if they were rows.
ValueId normalize_locally(Builder& builder, ValueId x, int64_t channel_axis, int64_t size,
                          float alpha, float beta, float bias) {
  const Shape shape = builder.shape(x);
  const int axis = resolve_axis(channel_axis, shape.size());
  size = std::clamp<int64_t>(size, 0, kMaxElements);
  ValueId power =
      reshape(builder, square(builder, x), {extent(shape, 0, axis), shape[axis], 1, -1});
  power = pad(builder, power, {{0, (size - 1) / 2, 0, 0}, {0, size / 2, 0, 0}});
  power = builder.add(Pool{Reduction::kMean, {.y = {size}}}, {power});
  power = times(builder, reshape(builder, power, shape), alpha);
  const ValueId base = apply(builder, Binary::kAdd, power, builder.scalar(bias));
  return apply(builder, Binary::kDiv, x, apply(builder, Binary::kPow, base, builder.scalar(beta)));
}

ValueId log_softmax(Builder& builder, ValueId x, const Integers& axes) {
  const ValueId shifted =
      apply(builder, Binary::kSub, x, reduce(builder, x, Reduction::kMax, axes));
  const ValueId total =
      reduce(builder, apply(builder, Unary::kExp, shifted), Reduction::kSum, axes);
  return apply(builder, Binary::kSub, shifted, apply(builder, Unary::kLog, total));
}

}  // namespace dunnock::compose
