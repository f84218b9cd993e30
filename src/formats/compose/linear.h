// Convolutions and matrix products. With no encoding given, their results are float.
#pragma once

#include "formats/builder.h"

namespace dunnock::compose {

/// What a layer reads, and how its result is stored.
struct Layer {
  ValueId input;
  /// A constant, with the axes that graph/ops/linear.h gives.
  ValueId weights;
  /// A constant.
  std::optional<ValueId> bias;
  Encoding encoding;
  Clamp clamp;
};

/// Refuses a slide whose attributes are out of range, before anything is computed from them.
inline void expect_valid(Slide slide) { slide.pad_to_same(1); }

/// Adds a Conv or a Dense.
ValueId linear(Builder& builder, Op op, const Layer& layer);

/// The gradient of `forward` with respect to its input, which has the given height and width. The
/// weights are [output channels, height, width, input channels / groups] of the result.
ValueId conv_transpose(Builder& builder, const Conv& forward, const Layer& layer, int64_t height,
                       int64_t width);

/// NumPy's matmul. It is a Dense where the right side is one constant matrix.
ValueId matmul(Builder& builder, ValueId left, ValueId right, const Encoding& encoding = {});

}  // namespace dunnock::compose
