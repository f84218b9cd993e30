#include "formats/compose/math.h"

#include <cmath>
#include <numeric>

#include "core/error.h"
#include "formats/constants.h"

namespace dunnock::compose {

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

ValueId product(Builder& builder, ValueId constant, const Integers& axes, bool keeps_axes) {
  if (axes.empty()) return constant;
  const Value value = builder[constant];
  const Shape shape =
      Reduce{.axes = resolve_axes(axes, value.shape.size())}.infer({&value.shape, 1});
  const std::vector<double> factors = reals_of(value);
  std::vector<double> products(element_count(shape), 1);
  StridedView::broadcast(shape, value.shape).for_each([&](int64_t i, int64_t cell) {
    products[cell] *= factors[i];
  });
  Tensor tensor(value.is_quantized() ? DType::kFloat32 : value.encoding.dtype, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, products[i]);
  const ValueId result = builder.constant(std::move(tensor));
  return keeps_axes ? result : squeeze(builder, result, axes);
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

ValueId log_softmax(Builder& builder, ValueId x, const Integers& axes) {
  const ValueId shifted =
      apply(builder, Binary::kSub, x, reduce(builder, x, Reduction::kMax, axes));
  const ValueId total =
      reduce(builder, apply(builder, Unary::kExp, shifted), Reduction::kSum, axes);
  return apply(builder, Binary::kSub, shifted, apply(builder, Unary::kLog, total));
}

}  // namespace dunnock::compose
