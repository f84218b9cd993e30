// Gathering, scattering and choosing by indices and conditions. Constant ones become plain
// movement, which is fast and runs on every target.
#pragma once

#include "formats/compose/movement.h"

namespace dunnock::compose {

/// NumPy's where.
ValueId where(Builder& builder, ValueId condition, ValueId if_true, ValueId if_false);

/// NumPy's take.
ValueId take(Builder& builder, ValueId x, int64_t axis, ValueId indices);
/// PyTorch's gather: the result has the shape of the indices.
ValueId take_along(Builder& builder, ValueId x, int64_t axis, ValueId indices);
/// The last axis of the indices holds a position on the axes of `x` that follow its batch axes.
ValueId take_at(Builder& builder, ValueId x, ValueId indices, int64_t batch_axes = 0);

// These write where the two above read.

ValueId put_along(Builder& builder, ValueId x, int64_t axis, ValueId indices, ValueId updates,
                  Scatter op = {});
ValueId put_at(Builder& builder, ValueId x, ValueId indices, ValueId updates, Scatter op = {});

/// Inserts an axis of `depth` cells, which hold `on` at the index and `off` elsewhere.
ValueId one_hot(Builder& builder, ValueId indices, int64_t axis, int64_t depth, ValueId on,
                ValueId off);

/// The index of the largest or smallest value, without its axis.
ValueId arg_extreme(Builder& builder, ValueId x, int64_t axis, bool takes_largest,
                    DType dtype = DType::kInt64);

/// A bool constant [rows, columns] that is true where column - row <= diagonal.
ValueId lower_triangle(Builder& builder, int64_t rows, int64_t columns, int64_t diagonal);

}  // namespace dunnock::compose
