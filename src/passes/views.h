// Transposes and reshapes that are put off until some node cannot do without them.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "passes/rewriter.h"

namespace dunnock {

/// A tensor as a rearrangement of a value that exists.
struct View {
  /// Stands for an axis of size 1 that the stored value lacks.
  static constexpr int kNew = -1;

  ValueId stored;
  /// For each axis, the stored axis that it is. Stored axes that are not named have size 1.
  std::vector<int> axes;
  /// Whether the stored order comes from a Conv or a Pool, so that the next one wants it too.
  bool is_image = false;

  /// Axis i of the result is this view's axis order[i], or new.
  View permuted(const std::vector<int>& order) const;
};

class Views {
 public:
  Views(Rewriter& rewriter, std::vector<Shape> shapes_at_another_batch);

  /// The view recorded for a value, or else the value as it is.
  View of(ValueId id) const;
  void record(ValueId id, View view) { views_.insert_or_assign(id, std::move(view)); }

  /// A value with the view's axes, made by at most a Transpose and a Reshape, and only once.
  ValueId materialize(const View& view);
  /// The view of what a plain Reshape gives.
  View reshaped(const Node& node);
  /// Rewriter::add_like, in the node's own encoding.
  ValueId add_like(const Node& node, std::vector<ValueId> inputs);

  bool have_same_shape(ValueId a, ValueId b) const { return sizes_of(a) == sizes_of(b); }
  /// Whether a Reshape can state the value's shape: it is not empty, and at most one axis is free.
  bool can_state_shape(ValueId id) const;

 private:
  /// At the graph's batch size, and at another.
  using Size = std::pair<int64_t, int64_t>;
  static constexpr Size kOne = {1, 1};

  /// Neighbouring axes that a Reshape merges or splits. None of them has size 1.
  struct AxisGroup {
    std::vector<int> from;
    std::vector<int> to;
  };

  static std::vector<AxisGroup> axis_groups(const std::vector<Size>& from,
                                            const std::vector<Size>& to);
  std::vector<Size> sizes_of(ValueId id) const;
  /// A value with the elements in the view's order, whatever its shape.
  ValueId in_order(const View& view);
  ValueId reshape(ValueId id, const std::vector<Size>& sizes);
  ValueId note_shape(ValueId written);

  Rewriter& rewriter_;
  Graph& graph_;
  std::vector<Shape> other_shapes_;
  std::map<ValueId, View> views_;
  std::map<std::pair<ValueId, std::vector<int>>, ValueId> transposes_;
  std::map<std::pair<ValueId, std::vector<Size>>, ValueId> reshapes_;
};

}  // namespace dunnock
