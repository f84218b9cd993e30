// A Conv or Pool takes its input in the wanted layout, and its output is a view in the old one.
// Transposes and reshapes only change views, and most other nodes can work on a view as it is
// stored. So values move only where a node needs an order that they do not have.

#include <algorithm>
#include <optional>

#include "passes/passes.h"
#include "passes/traits.h"
#include "passes/views.h"

namespace dunnock {
namespace {

Window* window_of(Node& node) {
  if (Conv* conv = node.as<Conv>()) return &conv->window;
  return node.is<Pool>() ? &node.as<Pool>()->window : nullptr;
}

bool broadcasts(const Node& node) { return node.is<Binary>() || node.is<Select>(); }

/// The transpose of an image into the other layout.
std::vector<int> order_to_leave(Layout layout) {
  return layout == Layout::kChannelsFirst ? std::vector{0, 2, 3, 1} : std::vector{0, 3, 1, 2};
}

/// Restates an operator for the stored axes of a view. False if it has no such form.
class AxisRenamer {
 public:
  AxisRenamer(const View& view, size_t stored_rank) : view_(view), stored_rank_(stored_rank) {}

  template <typename Operator>
  bool operator()(Operator& op) const {
    if constexpr (requires { op.axis; }) return rename(op.axis);
    return std::is_same_v<Operator, Identity> || std::is_same_v<Operator, Unary> ||
           std::is_same_v<Operator, Binary> || std::is_same_v<Operator, Select>;
  }

  /// Rows that do not lie together are slow, which only an image's other layers can make up for.
  bool operator()(Softmax& op) const { return view_.is_image && rename(op.axis); }

  bool operator()(Reduce& op) const {
    op.axes = view_.permuted(op.axes).axes;
    std::erase(op.axes, View::kNew);
    std::sort(op.axes.begin(), op.axes.end());
    return !op.axes.empty();
  }

  bool operator()(Pad& op) const {
    Pad renamed{Shape(stored_rank_), Shape(stored_rank_), op.value};
    for (int axis = 0; axis < std::ssize(op.before); ++axis) {
      int stored = axis;
      if (op.before[axis] + op.after[axis] == 0) continue;
      if (!rename(stored)) return false;
      renamed.before[stored] = op.before[axis];
      renamed.after[stored] = op.after[axis];
    }
    op = std::move(renamed);
    return true;
  }

 private:
  bool rename(int& axis) const {
    axis = view_.axes[axis];
    return axis != View::kNew;
  }

  const View& view_;
  size_t stored_rank_;
};

class LayoutSetter {
 public:
  LayoutSetter(Rewriter& rewriter, Layout layout, std::vector<Shape> other_shapes)
      : rewriter_(rewriter),
        graph_(rewriter.graph()),
        layout_(layout),
        views_(rewriter, std::move(other_shapes)),
        is_output_(graph_.values.size()) {
    for (const ValueId output : graph_.outputs) is_output_[output] = true;
  }

  void visit(Node& node) {
    const std::optional<View> view = view_of_result(node);
    if (!view) {
      for (ValueId& input : node.inputs) input = views_.materialize(views_.of(input));
      return;
    }
    // The node stays only to be removed as dead, since its readers will use the view.
    ValueId id = node.output;
    if (is_output_[id]) rewriter_.replace_with(id = views_.materialize(*view));
    if (id != view->stored) views_.record(id, *view);
  }

 private:
  /// None if the node needs its inputs as the graph has them.
  std::optional<View> view_of_result(const Node& node) {
    if (node.is<Conv>() || node.is<Pool>()) return run_window(node);
    const auto can_move = [&](ValueId id) {
      return views_.can_state_shape(id) && !graph_[id].encoding.is_per_axis();
    };
    if (!can_move(node.output) || !std::ranges::all_of(node.inputs, can_move)) return std::nullopt;
    if (node.is<Transpose>() && is_plain(graph_, node))
      return views_.of(node.inputs[0]).permuted(node.as<Transpose>()->permutation);
    if (node.is<Reshape>() && is_plain(graph_, node)) return views_.reshaped(node);
    // The conversion to an output's type stays last, where firmware can drop it.
    if (node.is<Identity>() && is_output_[node.output] &&
        graph_[node.inputs[0]].encoding.dtype != graph_[node.output].encoding.dtype) {
      return std::nullopt;
    }
    const std::optional<View> lead = leading_view(node);
    return lead ? run_as_stored(node, *lead) : std::nullopt;
  }

  View run_window(Node node) {
    const Layout old_layout = std::exchange(window_of(node)->layout, layout_);
    const auto reorder = [&](const View& view, Layout from) {
      return old_layout == layout_ ? view : view.permuted(order_to_leave(from));
    };
    node.inputs[0] = views_.materialize(reorder(views_.of(node.inputs[0]), old_layout));
    return reorder({views_.add_like(node, node.inputs), {0, 1, 2, 3}, true}, layout_);
  }

  /// The input whose stored order the node should keep: an image, or the order that all have.
  std::optional<View> leading_view(const Node& node) const {
    std::optional<View> lead;
    bool do_agree = true;
    for (const ValueId input : node.inputs) {
      if (graph_[input].is_constant()) continue;
      if (broadcasts(node) && !views_.have_same_shape(input, node.output)) continue;
      View view = views_.of(input);
      if (view.is_image) return view;
      do_agree = do_agree && (!lead || lead->axes == view.axes);
      lead = std::move(view);
    }
    return do_agree ? lead : std::nullopt;
  }

  std::optional<View> run_as_stored(Node node, View lead) {
    const size_t stored_rank = graph_[lead.stored].shape.size();
    if (!std::visit(AxisRenamer(lead, stored_rank), node.op)) return std::nullopt;
    std::vector<int> stored_order(stored_rank, View::kNew);
    for (int axis = 0; axis < std::ssize(lead.axes); ++axis) {
      if (lead.axes[axis] != View::kNew) stored_order[lead.axes[axis]] = axis;
    }
    for (ValueId& input : node.inputs) {
      View view = views_.of(input);
      view.axes.insert(view.axes.begin(), lead.axes.size() - view.axes.size(), View::kNew);
      view = view.permuted(stored_order);
      // Broadcasting supplies leading axes.
      while (broadcasts(node) && graph_[input].is_constant() && !view.axes.empty() &&
             (view.axes[0] == View::kNew || graph_[view.stored].shape[view.axes[0]] == 1)) {
        view.axes.erase(view.axes.begin());
      }
      input = views_.materialize(view);
    }
    lead.stored = views_.add_like(node, node.inputs);
    return lead;
  }

  Rewriter& rewriter_;
  Graph& graph_;
  Layout layout_;
  Views views_;
  std::vector<bool> is_output_;
};

}  // namespace

void set_layout(Graph& graph, Layout layout) {
  std::vector<Shape> other_shapes = shapes_at_another_batch(graph);
  std::optional<LayoutSetter> setter;
  Rewriter::apply(graph, [&](Rewriter& rewriter, Node& node) {
    if (!setter) setter.emplace(rewriter, layout, std::move(other_shapes));
    setter->visit(node);
  });
}

}  // namespace dunnock
