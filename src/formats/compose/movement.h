// Data movement, made of the graph's few primitives. Axes may count from the end, and a step that
// would change nothing adds no node.
#pragma once

#include <functional>

#include "formats/builder.h"

namespace dunnock::compose {

using Integers = std::vector<int64_t>;

/// Ascending and not negative. Refuses an axis that is named twice.
std::vector<int> resolve_axes(const Integers& axes, size_t rank);

/// One size may be -1.
ValueId reshape(Builder& builder, ValueId x, const Shape& shape);
/// With no axes given, drops all of size 1.
ValueId squeeze(Builder& builder, ValueId x, const Integers& axes);
/// The axes are those of the result.
ValueId unsqueeze(Builder& builder, ValueId x, const Integers& axes);
ValueId transpose(Builder& builder, ValueId x, const Integers& permutation);
/// Swaps the last two axes.
ValueId transpose_matrices(Builder& builder, ValueId x);

/// Python's x[start:end:step] on one axis.
ValueId slice(Builder& builder, ValueId x, int64_t axis, int64_t start, int64_t end,
              int64_t step = 1);
ValueId reversed(Builder& builder, ValueId x, int64_t axis);
std::vector<ValueId> split(Builder& builder, ValueId x, int64_t axis, const Integers& sizes);
ValueId concat(Builder& builder, std::vector<ValueId> parts, int64_t axis,
               std::optional<Encoding> encoding = std::nullopt, Clamp clamp = {});

/// Replaces an axis by the shape of the indices.
ValueId gather(Builder& builder, ValueId x, int64_t axis, Integers indices,
               const Shape& index_shape);
/// Gives an axis `size` cells, of which cell i is the input's source(i).
ValueId pick(Builder& builder, ValueId x, int axis, int64_t size,
             const std::function<int64_t(int64_t)>& source);
/// Likewise, but linearly between the two cells around position(i). Both stay inside the input.
ValueId interpolate(Builder& builder, ValueId x, int axis, int64_t size,
                    const std::function<float(int64_t)>& position);

/// A cell of the input, and its share in a cell of the output.
struct Tap {
  int64_t source;
  float weight;
};

/// Likewise, but cell i is the weighted sum of taps(i).
ValueId resample(Builder& builder, ValueId x, int axis, int64_t size,
                 const std::function<std::vector<Tap>(int64_t)>& taps);

ValueId tile(Builder& builder, ValueId x, const Integers& repeats);
/// Broadcasts with a shape.
ValueId expand(Builder& builder, ValueId x, const Shape& shape);

/// By NumPy's names.
enum class PadMode : uint8_t { kConstant, kEdge, kReflect, kSymmetric, kWrap };

/// Negative counts crop.
ValueId pad(Builder& builder, ValueId x, Pad cells, PadMode mode = PadMode::kConstant);

/// How the channels of an image hold the cells of its blocks.
enum class BlockOrder : uint8_t { kCellThenChannel, kChannelThenCell };

ValueId depth_to_space(Builder& builder, ValueId x, int64_t block_height, int64_t block_width,
                       Layout layout, BlockOrder order);
ValueId space_to_depth(Builder& builder, ValueId x, int64_t block, Layout layout, BlockOrder order);

}  // namespace dunnock::compose
