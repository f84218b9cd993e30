// Reshape, Transpose, Slice, Gather, Concat and Pad: views where they can be, and else copies.
#include <algorithm>

#include "cpu/lowering.h"

namespace dunnock::cpu {
namespace {

class Movement {
 public:
  Movement(Planner& planner, int index)
      : planner_(planner),
        index_(index),
        node_(planner.graph.nodes[index]),
        input_(planner.graph[node_.inputs[0]]),
        output_(planner.graph[node_.output]),
        last_axis_(static_cast<int>(output_.shape.size()) - 1) {}

  bool operator()(const Reshape& /*op*/) {
    const int64_t channels = output_.shape.empty() ? 1 : output_.shape.back();
    if (!input_.shape.empty() && input_.shape.back() == channels)
      return view(read(0, Arrangement::kAny));
    const Stored stored = read(0, Arrangement::kPlain);
    const int64_t bytes = output_.size() * stored.element_bytes;
    return view({stored.buffer, output_.size() / channels, channels, stored.element_bytes, channels,
                 bytes});
  }

  bool operator()(const Transpose& op) {
    // Channels first is just another arrangement of channels last, which convolutions can read.
    const StridedView source = op.view(input_.shape);
    const int64_t pixels =
        output_.size() / std::max<int64_t>(1, output_.shape.empty() ? 1 : output_.shape.back());
    if (last_axis_ > 0 && pixels > 1 && is_planar(source, pixels)) {
      const Stored stored = read(0, Arrangement::kPlain);
      return view({stored.buffer, pixels, output_.shape.back(), stored.element_bytes, 1,
                   pixels * stored.element_bytes});
    }
    return copy_from(source);
  }

  bool operator()(const Slice& op) {
    if (op.axis != last_axis_ || op.step != 1) return copy_from(op.view(input_.shape));
    return move(Arrangement::kAny,
                [&](size_t, const Stored& from, const Stored& to, Copies& copies) {
                  copy_channels(from, op.start, to, 0, op.count, copies);
                });
  }

  bool operator()(const Gather& op) {
    const bool moves_channels = op.axis == last_axis_;
    return move(moves_channels ? Arrangement::kAny : Arrangement::kPlain,
                [&](size_t, const Stored& from, const Stored& to, Copies& copies) {
                  for (int64_t i = 0; i < std::ssize(op.indices); ++i) {
                    if (moves_channels) {
                      copy_channels(from, op.indices[i], to, i, 1, copies);
                    } else {
                      copy_views(Slice{op.axis, op.indices[i], 1}.view(input_.shape),
                                 Slice{op.axis, i, 1}.view(output_.shape), to.element_bytes,
                                 copies);
                    }
                  }
                });
  }

  bool operator()(const Concat& op) {
    for (const ValueId id : node_.inputs) {
      const Encoding& encoding = planner_.graph[id].encoding;
      if (encoding.dtype != output_.encoding.dtype ||
          encoding.scales.size() != output_.encoding.scales.size())
        return false;
    }
    const bool moves_channels = op.axis == last_axis_;
    int64_t start = 0;
    return move(moves_channels ? Arrangement::kAny : Arrangement::kPlain,
                [&](size_t input, const Stored& from, const Stored& to, Copies& copies) {
                  const Shape& shape = planner_.graph[node_.inputs[input]].shape;
                  if (moves_channels) {
                    copy_channels(from, 0, to, start, from.channels, copies);
                  } else {
                    copy_views(StridedView::whole(shape),
                               Slice{op.axis, start, shape[op.axis]}.view(output_.shape),
                               to.element_bytes, copies);
                  }
                  start += shape[op.axis];
                });
  }

  bool operator()(const Pad& op) {
    if (last_axis_ < 0) return false;
    const bool moves_channels =
        output_.size() / output_.shape.back() == input_.size() / input_.shape.back();
    const Stored from = read(0, moves_channels ? Arrangement::kAny : Arrangement::kPlain);
    const Stored to =
        planner_.create(node_.output, moves_channels ? Arrangement::kBlocked : Arrangement::kPlain);
    Copies interior;
    if (moves_channels) {
      copy_channels(from, 0, to, op.before.back(), from.channels, interior);
    } else {
      copy_views(StridedView::whole(input_.shape), op.interior(input_.shape), to.element_bytes,
                 interior);
    }

    Tensor element(output_.encoding.dtype, {});
    Result(element, output_.encoding, node_.clamp).set(0, {op.value});
    if (is_flipped(output_)) element.bytes()[0] ^= std::byte{128};
    // The fill may end in the margin.
    const Copy fill{0, 0, kBackMargin, ceil_div<int64_t>(to.bytes(), kBackMargin), 0, kBackMargin};
    planner_.add_copies("fill", {fill}, planner_.filler(element.bytes(), kBackMargin), to.buffer);
    planner_.add_copies("copy", std::move(interior), from.buffer, to.buffer);
    planner_.complete({index_}, to);
    return true;
  }

  bool operator()(const auto& /*other*/) { return false; }

 private:
  static bool is_planar(const StridedView& source, int64_t pixels) {
    int64_t stride = 1;
    for (size_t axis = source.shape.size() - 1; axis-- > 0;) {
      if (source.shape[axis] > 1 && source.strides[axis] != stride) return false;
      stride *= source.shape[axis];
    }
    return source.strides.back() == pixels;
  }

  /// An input, in the output's encoding.
  Stored read(size_t input, Arrangement arrangement) {
    const ValueId id = node_.inputs[input];
    const bool changes = planner_.graph[id].encoding != output_.encoding || !node_.clamp.is_open();
    const Stored stored =
        planner_.read(id, arrangement, changes ? Access::kWithMargins : Access::kExact);
    return changes ? requantized(planner_, node_, input, stored) : stored;
  }

  bool view(const Stored& stored) {
    planner_.add({{"view"}}, {stored.buffer});
    planner_.complete({index_}, stored);
    return true;
  }

  /// With kAny the output is blocked. list(input, from, to, copies) lists one input's copies.
  template <typename List>
  bool move(Arrangement arrangement, List list) {
    const Stored to = planner_.create(node_.output, arrangement);
    for (size_t input = 0; input < node_.inputs.size(); ++input) {
      const Stored from = read(input, arrangement);
      Copies copies;
      list(input, from, to, copies);
      planner_.add_copies("copy", std::move(copies), from.buffer, to.buffer);
    }
    planner_.complete({index_}, to);
    return true;
  }

  bool copy_from(const StridedView& source) {
    return move(Arrangement::kPlain, [&](size_t, const Stored&, const Stored& to, Copies& copies) {
      copy_views(source, StridedView::whole(output_.shape), to.element_bytes, copies);
    });
  }

  Planner& planner_;
  int index_;
  const Node& node_;
  const Value& input_;
  const Value& output_;
  int last_axis_;
};

}  // namespace

bool lower_movement(Planner& planner, int index) {
  return std::visit(Movement(planner, index), planner.graph.nodes[index].op);
}

}  // namespace dunnock::cpu
