// Reshape, Transpose, Slice, Gather, Concat and Pad: views where they can be, and else copies.
#include <algorithm>

#include "cpu/lowering.h"

namespace dunnock::cpu {
namespace {

/// By halves, since taking a slice costs as much as the view is long.
void move_side_by_side(Planner& planner, std::span<const View> parts, const View& to, int axis) {
  if (parts.size() == 1) return planner.add_move(parts[0], to);
  int64_t start = 0;
  for (const auto half : {parts.first(parts.size() / 2), parts.subspan(parts.size() / 2)}) {
    int64_t count = 0;
    for (const View& part : half) count += part.shape()[axis];
    if (count > 0) move_side_by_side(planner, half, to.sliced({axis, start, count}), axis);
    start += count;
  }
}

class Movement {
 public:
  Movement(Planner& planner, int index)
      : planner_(planner),
        index_(index),
        node_(planner.graph.nodes[index]),
        output_(planner.graph[node_.output]) {}

  bool operator()(const Reshape& /*op*/) {
    return defer(planner_.reshaped(input(0), output_.shape));
  }
  bool operator()(const Transpose& op) { return defer(input(0).transposed(op.permutation)); }
  bool operator()(const Slice& op) { return defer(input(0).sliced(op)); }
  bool operator()(const Gather& op) { return defer(input(0).gathered(op.axis, op.indices)); }

  bool operator()(const Concat& op) {
    std::vector<View> parts;
    for (size_t i = 0; i < node_.inputs.size(); ++i) parts.push_back(input(i));
    if (std::optional<View> joined = View::joined(parts, op.axis)) return defer(*std::move(joined));

    const Stored to =
        planner_.create(output_, planner_.natural_arrangement(parts.back(), output_.shape));
    move_side_by_side(planner_, parts, View(to, output_.shape), op.axis);
    planner_.complete({index_}, to);
    return true;
  }

  bool operator()(const Pad& op) {
    const View from = input(0);
    const Stored to = planner_.create(output_, planner_.natural_arrangement(from, output_.shape));
    View interior(to, output_.shape);
    for (int axis = 0; axis < std::ssize(output_.shape); ++axis)
      interior = interior.sliced({axis, op.before[axis], from.shape()[axis]});

    Tensor element(output_.encoding.dtype, {});
    Result(element, output_.encoding, node_.clamp).set(0, {op.value});
    if (is_flipped(output_)) element.bytes()[0] ^= std::byte{128};
    // The fill may end in the margin.
    const Copy fill{0, 0, kBackMargin, ceil_div<int64_t>(to.bytes(), kBackMargin), 0, kBackMargin};
    planner_.add_copies("fill", {fill}, planner_.filler(element.bytes(), kBackMargin), to.buffer);
    planner_.add_move(from, interior);
    planner_.complete({index_}, to);
    return true;
  }

  bool operator()(const auto& /*other*/) { return false; }

  /// Whether each input is in the output's encoding, or a kernel can take it there.
  bool has_usable_inputs() const {
    return std::all_of(node_.inputs.begin(), node_.inputs.end(), [&](ValueId id) {
      const Encoding& encoding = planner_.graph[id].encoding;
      return !changes(id) ||
             (has_kernel_types(planner_.graph, node_) && encoding.dtype == output_.encoding.dtype &&
              encoding.scales.size() == output_.encoding.scales.size());
    });
  }

 private:
  bool changes(ValueId id) const {
    return planner_.graph[id].encoding != output_.encoding || !node_.clamp.is_open();
  }

  /// An input, in the output's encoding.
  View input(size_t number) {
    const ValueId id = node_.inputs[number];
    if (!changes(id)) return planner_.view(id);
    return {requantized(planner_, node_, number, planner_.read(id, Arrangement::kAny)),
            planner_.graph[id].shape};
  }

  bool defer(View view) {
    planner_.defer(index_, std::move(view));
    return true;
  }

  Planner& planner_;
  int index_;
  const Node& node_;
  const Value& output_;
};

}  // namespace

bool lower_movement(Planner& planner, int index) {
  Movement movement(planner, index);
  return movement.has_usable_inputs() && std::visit(movement, planner.graph.nodes[index].op);
}

}  // namespace dunnock::cpu
