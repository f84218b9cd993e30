// Where the elements of a value lie, when nodes have only selected or reordered them. A chain of
// such nodes costs nothing until a kernel reads the result, and then one copy.
#pragma once

#include <bitset>
#include <optional>
#include <vector>

#include "cpu/plan.h"

namespace dunnock::cpu {

using Axes = std::bitset<kMaxRank>;

/// An element's position is the sum of a strided part and of a few small tables. It counts
/// elements, and source number i begins at i * kSourceSpacing.
class View {
 public:
  static constexpr int64_t kSourceSpacing = int64_t{1} << 40;

  View(const Stored& stored, const Shape& shape);

  const Shape& shape() const { return strided_.shape; }
  const std::vector<Stored>& sources() const { return sources_; }
  /// Null if there is more to the view than that.
  const StridedView* strided() const;

  View transposed(const std::vector<int>& permutation) const;
  View sliced(const Slice& slice) const;
  View gathered(int axis, const std::vector<int64_t>& indices) const;
  /// Empty if that would take a large table. It never does for a plain source.
  std::optional<View> reshaped(const Shape& shape) const;
  /// Empty unless the parts are laid out alike on the other axes.
  static std::optional<View> joined(std::span<const View> parts, int axis);

  /// The source's own memory, if that holds the value in one of the four arrangements.
  std::optional<Stored> as_stored() const;

  /// `axes`, and all that share a table with them.
  Axes coupled_with(Axes axes) const;
  /// The part of the position that depends on these axes, as int64 with size 1 on the others. No
  /// table may span both kinds.
  Tensor positions(Axes axes) const;
  int64_t origin() const { return strided_.offset; }

 private:
  View without(Axes axes) const;
  /// Splits the table into strides and the smallest tables. Its axes must have none so far.
  void add_table(Tensor table);
  template <typename Index>
  View selected(int axis, int64_t count, Index index) const;

  std::vector<Stored> sources_;
  /// The stride is 0 on axes that have size 1 or a table.
  StridedView strided_;
  /// Each has the view's rank, and begins with 0. No two have an axis in common.
  std::vector<Tensor> tables_;
};

}  // namespace dunnock::cpu
