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

/// Adds no node for a factor of 1.
ValueId times(Builder& builder, ValueId x, float factor);

/// The axes from `first` to the last.
Integers axes_from(int64_t first, size_t rank);

ValueId reduce(Builder& builder, ValueId x, Reduction reduction, const Integers& axes,
               bool keeps_axes = true, std::optional<Encoding> encoding = std::nullopt);

/// The product of a constant's elements along some axes.
ValueId product(Builder& builder, ValueId constant, const Integers& axes, bool keeps_axes);
/// A constant like Python's range(start, limit, step).
ValueId range(Builder& builder, DType dtype, double start, double limit, double step);

/// x / sqrt(mean(x * x) + epsilon).
ValueId normalize_rms(Builder& builder, ValueId x, const Integers& axes, float epsilon);
/// To mean 0 and variance 1.
ValueId standardize(Builder& builder, ValueId x, const Integers& axes, float epsilon);
/// x / max(|x|, least_norm), by the Euclidean norm.
ValueId normalize_l2(Builder& builder, ValueId x, int64_t axis, float least_norm);

ValueId log_softmax(Builder& builder, ValueId x, const Integers& axes);

}  // namespace dunnock::compose
