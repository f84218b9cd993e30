#include "passes/views.h"

#include <algorithm>
#include <numeric>

#include "passes/traits.h"

namespace dunnock {
namespace {

std::vector<int> axes_in_order(size_t rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

View View::permuted(const std::vector<int>& order) const {
  View view{stored, {}, is_image};
  for (const int axis : order) view.axes.push_back(axis == kNew ? kNew : axes[axis]);
  return view;
}

Views::Views(Rewriter& rewriter, std::vector<Shape> shapes_at_another_batch)
    : rewriter_(rewriter),
      graph_(rewriter.graph()),
      other_shapes_(std::move(shapes_at_another_batch)) {}

View Views::of(ValueId id) const {
  const auto found = views_.find(id);
  return found != views_.end() ? found->second : View{id, axes_in_order(graph_[id].shape.size())};
}

ValueId Views::materialize(const View& view) {
  const std::vector<Size> stored = sizes_of(view.stored);
  std::vector<Size> sizes;
  for (const int axis : view.axes) sizes.push_back(axis == View::kNew ? kOne : stored[axis]);
  return reshape(in_order(view), sizes);
}

View Views::reshaped(const Node& node) {
  const View input = of(node.inputs[0]);
  const std::vector<Size> sizes = sizes_of(node.output);
  std::vector<AxisGroup> groups = axis_groups(sizes_of(node.inputs[0]), sizes);
  View output{input.stored, std::vector(sizes.size(), View::kNew), input.is_image};

  const auto is_one_axis = [](const AxisGroup& g) {
    return g.from.size() == 1 && g.to.size() == 1;
  };
  if (std::all_of(groups.begin(), groups.end(), is_one_axis)) {
    for (const AxisGroup& group : groups) output.axes[group.to[0]] = input.axes[group.from[0]];
    return output;
  }

  const auto is_stored_before = [&](const AxisGroup& a, const AxisGroup& b) {
    return std::ranges::max(input.permuted(a.from).axes) <
           std::ranges::max(input.permuted(b.from).axes);
  };
  if (!input.is_image || std::is_sorted(groups.begin(), groups.end(), is_stored_before))
    return {reshape(in_order(input), sizes), axes_in_order(sizes.size())};

  // An image is merged and split as it lies, so a channel shuffle moves nothing but channels.
  std::sort(groups.begin(), groups.end(), is_stored_before);
  std::vector<int> order;
  std::vector<Size> stored_sizes;
  for (const AxisGroup& group : groups) {
    order.insert(order.end(), group.from.begin(), group.from.end());
    for (const int axis : group.to) {
      output.axes[axis] = static_cast<int>(stored_sizes.size());
      stored_sizes.push_back(sizes[axis]);
    }
  }
  output.stored = reshape(in_order(input.permuted(order)), stored_sizes);
  return output;
}

ValueId Views::add_like(const Node& node, std::vector<ValueId> inputs) {
  return note_shape(rewriter_.add_like(node, std::move(inputs), graph_[node.output].encoding));
}

bool Views::can_state_shape(ValueId id) const {
  const auto is_free = [](const Size& size) { return size.first != size.second; };
  return graph_[id].size() > 0 && std::ranges::count_if(sizes_of(id), is_free) <= 1;
}

std::vector<Views::AxisGroup> Views::axis_groups(const std::vector<Size>& from,
                                                 const std::vector<Size>& to) {
  std::vector<AxisGroup> groups;
  Size taken = kOne;
  Size given = kOne;
  for (int i = 0, o = 0; i < std::ssize(from) || o < std::ssize(to);) {
    const bool takes = o == std::ssize(to) || (i < std::ssize(from) && taken <= given);
    const int axis = takes ? i++ : o++;
    const Size& size = takes ? from[axis] : to[axis];
    if (size == kOne) continue;
    if (taken == given) groups.emplace_back();
    (takes ? groups.back().from : groups.back().to).push_back(axis);
    Size& product = takes ? taken : given;
    product = {product.first * size.first, product.second * size.second};
  }
  return groups;
}

std::vector<Views::Size> Views::sizes_of(ValueId id) const {
  std::vector<Size> sizes;
  for (size_t axis = 0; axis < graph_[id].shape.size(); ++axis)
    sizes.emplace_back(graph_[id].shape[axis], other_shapes_[id][axis]);
  return sizes;
}

ValueId Views::in_order(const View& view) {
  const std::vector<Size> sizes = sizes_of(view.stored);
  std::vector<int> permutation = view.axes;
  std::erase(permutation, View::kNew);
  std::vector<int> moved = permutation;
  if (can_state_shape(view.stored))
    std::erase_if(moved, [&](int axis) { return sizes[axis] == kOne; });
  if (std::is_sorted(moved.begin(), moved.end())) return view.stored;

  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    if (std::ranges::find(permutation, axis) != permutation.end()) continue;
    permutation.insert(permutation.begin() + std::min<int64_t>(axis, std::ssize(permutation)),
                       axis);
  }
  const auto [made, is_new] = transposes_.try_emplace({view.stored, permutation});
  if (is_new) {
    made->second = note_shape(rewriter_.add(graph_[view.stored].name + "/transpose",
                                            Transpose{permutation}, {view.stored}));
  }
  return made->second;
}

ValueId Views::reshape(ValueId id, const std::vector<Size>& sizes) {
  if (sizes_of(id) == sizes) return id;
  const Node* source = rewriter_.writer(id);
  if (source != nullptr && source->is<Reshape>() && is_plain(graph_, *source))
    return reshape(source->inputs[0], sizes);

  const auto [made, is_new] = reshapes_.try_emplace({id, sizes});
  if (is_new) {
    Reshape op;
    for (const auto& [size, other] : sizes) op.shape.push_back(size == other ? size : -1);
    made->second = note_shape(rewriter_.add(graph_[id].name + "/reshape", std::move(op), {id}));
  }
  return made->second;
}

ValueId Views::note_shape(ValueId written) {
  const Node& node = *rewriter_.writer(written);
  std::vector<Shape> shapes;
  for (const ValueId input : node.inputs) shapes.push_back(other_shapes_[input]);
  other_shapes_.resize(graph_.values.size());
  other_shapes_[written] = std::visit([&](const auto& op) { return op.infer(shapes); }, node.op);
  return written;
}

}  // namespace dunnock
