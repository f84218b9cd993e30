#include "mcu/training/sums.h"

#include <fmt/core.h>

#include <algorithm>

#include "graph/print.h"
#include "graph/training/gradient_rules.h"

namespace dunnock::mcu {
namespace {

/// The rule of one node, for one of its inputs.
class RulePlanner {
 public:
  RulePlanner(LearningParts& parts, const training::Gradient& gradient)
      : parts_(parts),
        graph_(parts.training.forward),
        index_(gradient.node),
        node_(graph_.nodes[index_]),
        input_(gradient.input),
        from_(graph_[node_.output].shape),
        to_(graph_[node_.inputs[input_]].shape),
        rule_(training::rule_of(graph_, node_, input_).value()) {}

  Summing plan() {
    return std::visit([&](const auto& op) { return plan(op); }, node_.op);
  }

 private:
  Kernel kernel(std::string function) const {
    return parts_.kernel(std::move(function), "learning_backward.h");
  }

  Summing plan(const auto& /*op*/) { return without_kernel(); }

  Summing without_kernel() {
    parts_.note_obstacle(node_, fmt::format("is a {} that it has no backward kernel for",
                                            operator_name(graph_, node_)));
    Summing summing{Summing::kWalk};
    for (const ValueId id : rule_.reads) summing.kernel.tensors.push_back({"Input", id});
    return summing;
  }

  Summing through_weights() {
    const firmware::LayerForm& form = parts_.forms.at(index_);
    const firmware::WindowForm& window = form.window;
    Summing summing{window.is_depthwise() ? Summing::kChannelwise : Summing::kMixing,
                    kernel(window.is_depthwise() ? "sum_through_depthwise" : "sum_to_inputs"),
                    window.outputs, &form};
    summing.kernel.types.emplace_back("Layer", "Layer" + forward_name(index_));
    summing.kernel.constants = {{"kInputs", window.inputs},
                                {"kOutputs", window.outputs},
                                {"kPixels", window.input_pixels()}};
    return summing;
  }
  Summing plan(const Conv& /*op*/) { return through_weights(); }
  Summing plan(const Dense& /*op*/) { return through_weights(); }

  Summing through_window(const firmware::WindowForm& window, Reduction reduction, bool divides) {
    const bool picks = reduction == Reduction::kMax || reduction == Reduction::kMin;
    Kernel own = kernel(picks ? "sum_through_extreme" : "sum_through_mean");
    if (picks) own.tensors = {{"Input", node_.inputs[0]}};
    own.constants = {{"kWeight", rule_.weight},
                     {"kDivides", divides},
                     {"kSign", reduction == Reduction::kMin ? -1 : 1}};
    own.arrays = {form_array("window", window)};
    own.code_bytes += 700;
    return {Summing::kChannelwise, std::move(own), window.outputs};
  }

  Summing plan(const Pool& op) {
    if (to_[0] > 1 && op.window.y != Slide{}) return without_kernel();
    return through_window(window_form(ImageShape::of(to_), ImageShape::of(from_), op.window, 1),
                          op.reduction, true);
  }

  /// Over neighbouring axes before the last, it is a pool.
  Summing plan(const Reduce& op) {
    const int last = op.axes.empty() ? static_cast<int>(to_.size()) : op.axes.back();
    const bool is_pool =
        last + 1 < std::ssize(to_) && last + 1 - op.axes.front() == std::ssize(op.axes);
    if (!is_pool) {
      return rule_.reads.empty() ? walk(StridedView::broadcast(from_, to_), StridedView::whole(to_))
                                 : without_kernel();
    }
    const int64_t cells = extent(to_, op.axes.front(), last + 1);
    const ImageShape output{1, extent(to_, 0, op.axes.front()),
                            extent(to_, last + 1, to_.size() - 1), to_.back()};
    ImageShape input = output;
    input.height *= cells;
    return through_window(window_form(input, output, {.y = {.size = cells, .stride = cells}}, 1),
                          op.reduction, false);
  }

  /// The views have one shape.
  Summing walk(const StridedView& source, const StridedView& sums,
               const std::string& factors = "EvenFactors<Self>",
               const StridedView* factor = nullptr) {
    if (factor == nullptr) factor = &sums;
    const auto places = [](int64_t a, int64_t b, int64_t c) {
      return firmware::WalkForm::Places{static_cast<int32_t>(a), static_cast<int32_t>(b),
                                        static_cast<int32_t>(c)};
    };
    firmware::WalkForm form{0, places(source.offset, sums.offset, factor->offset), {1}};
    for (size_t axis = 0; axis < sums.shape.size(); ++axis) {
      if (sums.shape[axis] == 1) continue;
      if (form.axes == firmware::WalkForm::kMostAxes) return without_kernel();
      form.sizes[form.axes] = static_cast<int32_t>(sums.shape[axis]);
      form.steps[form.axes++] =
          places(source.strides[axis], sums.strides[axis], factor->strides[axis]);
    }
    form.axes = std::max(form.axes, 1);
    Kernel own = kernel("sum_along_walk");
    own.constants = {{"kWeight", rule_.weight},
                     {"kSums", element_count(to_)},
                     {"kRuns", element_count(sums.shape) / form.sizes[form.axes - 1]}};
    own.types.emplace_back("Factors", factors);
    own.arrays = {form_array("walk", form)};
    own.code_bytes += 300;
    return {Summing::kWalk, std::move(own)};
  }

  Summing plan(const Unary& /*op*/) {
    Summing summing = walk(StridedView::whole(to_), StridedView::whole(to_), "SlopeFactors<Self>");
    const training::Slopes slopes = training::slopes_of(graph_, node_);
    summing.kernel.tensors = {{"Input", node_.inputs[0]}};
    summing.kernel.arrays.push_back(
        array_of("slopes", Tensor(DType::kInt16, {256}, std::as_bytes(std::span(slopes.table)))));
    return summing;
  }

  Summing plan(const Binary& op) {
    const StridedView sums = StridedView::broadcast(to_, from_);
    if (op.function != Binary::kMul) return walk(StridedView::whole(from_), sums);
    const ValueId other = node_.inputs[1 - input_];
    const StridedView factors = StridedView::broadcast(graph_[other].shape, from_);
    Summing summing = walk(StridedView::whole(from_), sums, "CodeFactors<Self>", &factors);
    summing.kernel.tensors = {{"Input", other}};
    summing.kernel.constants.emplace_back("kZeroPoint", graph_[other].encoding.zero_point());
    return summing;
  }

  Summing plan(const Transpose& op) { return walk(StridedView::whole(from_), op.view(to_)); }
  Summing plan(const Slice& op) { return walk(StridedView::whole(from_), op.view(to_)); }
  Summing plan(const Pad& op) { return walk(op.interior(to_), StridedView::whole(to_)); }

  Summing plan(const Concat& op) {
    Slice part{.axis = op.axis, .start = 0, .count = to_[op.axis]};
    for (int i = 0; i < input_; ++i) part.start += graph_[node_.inputs[i]].shape[op.axis];
    return walk(part.view(from_), StridedView::whole(to_));
  }

  LearningParts& parts_;
  const Graph& graph_;
  int index_;
  const Node& node_;
  int input_;
  /// The shapes of the source and of the sums.
  const Shape& from_;
  const Shape& to_;
  training::Rule rule_;
};

}  // namespace

Summing summing_for(LearningParts& parts, const training::Gradient& gradient) {
  if (gradient.kind == training::Gradient::kThrough) return RulePlanner(parts, gradient).plan();
  const Value& value = parts.graph[gradient.value];
  Kernel kernel = parts.kernel("sum_branches", "learning_backward.h");
  kernel.constants = {{"kFirst", gradient.sources.front()},
                      {"kLast", gradient.sources.back()},
                      {"kSources", std::ssize(gradient.sources)},
                      {"kPixels", value.size() / value.shape.back()}};
  kernel.code_bytes += 100;
  return {Summing::kJoin, std::move(kernel), value.shape.back()};
}

}  // namespace dunnock::mcu
