// Arithmetic, reductions and normalizations, made of the graph's primitives.
#pragma once

#include "formats/compose/movement.h"

namespace dunnock::compose {

inline ValueId apply(Builder& builder, Unary::Function function, ValueId x) {
  return builder.add(Unary{function}, {x});
}

inline ValueId apply(Builder& builder, Binary::Function function, ValueId a, ValueId b) {
  return builder.add(Binary{function}, {a, b});
}

inline ValueId square(Builder& builder, ValueId x) { return apply(builder, Binary::kMul, x, x); }

/// A scalar constant of the type of `x`, if that is a plain integer, and else a float.
ValueId number_like(Builder& builder, ValueId x, double value);

/// Dequantizes an activation that is quantized.
ValueId as_floats(Builder& builder, ValueId x);
/// Converts real values. An integer that does not fit in 8 or 16 bits wraps around, as in C.
ValueId cast(Builder& builder, ValueId x, DType to);

/// Adds no node for a factor of 1.
ValueId times(Builder& builder, ValueId x, float factor);

/// The axes from `first` to the last.
Integers axes_from(int64_t first, size_t rank);

ValueId reduce(Builder& builder, ValueId x, Reduction reduction, const Integers& axes,
               bool keeps_axes = true, std::optional<Encoding> encoding = std::nullopt);

/// Multiplies halves of each axis until one cell is left.
ValueId product(Builder& builder, ValueId x, const Integers& axes, bool keeps_axes);
/// Whether any or all of the bools along the axes are true.
ValueId reduce_bools(Builder& builder, ValueId x, bool needs_all, const Integers& axes,
                     bool keeps_axes);
/// Cumulative sums, by adding ever longer shifts. An exclusive one leaves out each cell itself.
ValueId running_sum(Builder& builder, ValueId x, int64_t axis, bool is_exclusive, bool is_reversed);

/// An int64 constant of `count` numbers: 0, stride, 2 * stride and so on.
ValueId multiples(Builder& builder, int64_t count, int64_t stride);
/// A constant like Python's range(start, limit, step).
ValueId range(Builder& builder, DType dtype, double start, double limit, double step);

/// x / sqrt(mean(x * x) + epsilon).
ValueId normalize_rms(Builder& builder, ValueId x, const Integers& axes, float epsilon);
/// To mean 0 and variance 1.
ValueId standardize(Builder& builder, ValueId x, const Integers& axes, float epsilon);
/// x / max(|x|, least_norm), by the Euclidean norm.
ValueId normalize_l2(Builder& builder, ValueId x, int64_t axis, float least_norm);

/// x / (bias + alpha * mean(x * x)) ^ beta, with the mean over `size` neighbouring channels.
ValueId normalize_locally(Builder& builder, ValueId x, int64_t channel_axis, int64_t size,
                          float alpha, float beta, float bias);

ValueId log_softmax(Builder& builder, ValueId x, const Integers& axes);

}  // namespace dunnock::compose
