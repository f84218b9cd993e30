// Operators that work along one axis: reductions, softmax and layer normalization.
#include <algorithm>
#include <numeric>

#include "cpu/formulas.h"
#include "cpu/lowering.h"
#include "cpu/normalization.h"

namespace dunnock::cpu {
namespace {

/// The most elements whose sum of 15-bit numbers fits int32.
constexpr int64_t kLongestByteSoftmax = (1 << 16) - 1;

/// A value, blocked so that the elements along some of its axes are rows of a RowsCall.
class RowLayout {
 public:
  RowLayout(Planner& planner, ValueId id, const std::vector<int>& axes, bool needs_lanes = false)
      : shape_(planner.graph[id].shape), order_(shape_.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    const auto is_reduced = [&](int axis) {
      return std::find(axes.begin(), axes.end(), axis) != axes.end();
    };
    for (const int axis : axes) count_ *= shape_[axis];
    const int64_t rows = element_count(shape_) / count_;
    const bool is_one_axis = axes.size() == 1;
    const bool is_last = is_one_axis && axes[0] + 1 == std::ssize(shape_);
    // Short rows leave most lanes idle, so then each lane takes a row.
    is_across_lanes_ = needs_lanes || count_ >= std::min<int64_t>(rows, planner.kernels.lanes / 2);
    if (is_one_axis && (is_last ? is_across_lanes_ : shape_.back() >= planner.kernels.lanes / 2)) {
      is_across_lanes_ = is_last;
      axis_ = axes[0];
      flat_ = shape_;
      input = planner.read(id, Arrangement::kBlocked);
      return;
    }
    std::stable_partition(order_.begin(), order_.end(),
                          [&](int axis) { return is_reduced(axis) != is_across_lanes_; });
    axis_ = is_across_lanes_ ? 1 : 0;
    flat_ = is_across_lanes_ ? Shape{rows, count_} : Shape{count_, rows};
    input = planner.store(planner.reshaped(planner.view(id).transposed(order_), flat_),
                          Arrangement::kBlocked);
  }

  int64_t count() const { return count_; }
  int64_t vectors() const { return is_across_lanes_ ? input.blocks() : count_; }

  /// Adds a step that gives each thread's rows to kernel(call, work), and completes the nodes.
  template <typename Kernel>
  void add_step(Planner& planner, std::string name, const std::vector<int>& nodes, Kernel kernel,
                BufferId scratch = -1, const ElementMap& map = {}) const {
    const Value& value = planner.graph[planner.graph.nodes[nodes.back()].output];
    Shape flat = flat_;
    flat[axis_] = value.shape == shape_ ? count_ : 1;
    Stored output =
        planner.create({.shape = flat, .encoding = value.encoding}, Arrangement::kBlocked);
    const int64_t pixel = input.pixel_bytes();
    const int64_t rows = is_across_lanes_ ? input.pixels : extent(flat, axis_ + 1, flat.size() - 1);
    const int64_t groups = is_across_lanes_ ? 1 : extent(flat, 0, axis_);
    const RowsCall whole{.count = count_,
                         .is_across_lanes = is_across_lanes_,
                         .input_step = is_across_lanes_ ? input.block_bytes : rows * pixel,
                         .output_step = is_across_lanes_ ? output.block_bytes : rows * pixel};
    const auto run = [=, input = input, length = flat[axis_]](const Work& work) {
      const auto [first, end] = work.share(rows);
      RowsCall call = whole;
      call.rows = end - first;
      for (int64_t block = 0; block < (whole.is_across_lanes ? 1 : input.blocks()); ++block) {
        for (int64_t group = 0; group < groups; ++group) {
          call.input = work[input.buffer] + block * input.block_bytes +
                       (group * whole.count * rows + first) * pixel;
          call.output = work[output.buffer] + block * output.block_bytes +
                        (group * length * rows + first) * pixel;
          kernel(call, work);
        }
      }
    };
    planner.add(
        {{std::move(name)}, run, planner.threads_for(32 * input.pixels * input.blocks()) > 1},
        {input.buffer, scratch, output.buffer});
    output = add_map(planner, map, output);
    if (flat == value.shape && std::is_sorted(order_.begin(), order_.end()))
      return planner.complete(nodes, output);

    Shape reordered;
    std::vector<int> inverse(order_.size());
    for (const int axis : order_) {
      inverse[axis] = static_cast<int>(reordered.size());
      reordered.push_back(value.shape[axis]);
    }
    planner.defer(nodes.back(), planner.reshaped({output, flat}, reordered).transposed(inverse));
  }

  Stored input;

 private:
  Shape shape_;
  /// The input is the value with its axes in this order, reshaped to flat_. Rows lie along axis_.
  std::vector<int> order_;
  Shape flat_;
  int axis_ = 0;
  int64_t count_ = 1;
  bool is_across_lanes_ = false;
};

}  // namespace

bool lower_row_reduction(Planner& planner, int index) {
  const Node& node = planner.graph.nodes[index];
  const Reduce& reduce = *node.as<Reduce>();
  const Value& input = planner.graph[node.inputs[0]];
  if (input.size() / planner.graph[node.output].size() > kMostBytesInOneSum) return false;
  const RowLayout layout(planner, node.inputs[0], reduce.axes);
  const RowReduction reduction = reduce.reduction == Reduction::kMax   ? RowReduction::kMax
                                 : reduce.reduction == Reduction::kMin ? RowReduction::kMin
                                                                       : RowReduction::kSum;
  const bool is_sum = reduction == RowReduction::kSum;
  const Epilogue epilogue =
      is_sum ? sum_epilogue(planner, node, reduce.reduction, layout.count()) : Epilogue{};
  const auto kernel =
      (input.is_quantized() ? planner.kernels.bytes : planner.kernels.floats).reduce_rows;
  layout.add_step(
      planner, "reduce", {index},
      [=](const RowsCall& call, const Work&) { kernel(reduction, &epilogue, call); }, -1,
      is_sum ? ElementMap() : element_map(planner, node));
  return true;
}

bool lower_softmax(Planner& planner, int index) {
  const Node& node = planner.graph.nodes[index];
  const Value& input = planner.graph[node.inputs[0]];
  const int axis = node.as<Softmax>()->axis;
  if (!node.clamp.is_open() || (input.is_quantized() && input.shape[axis] > kLongestByteSoftmax))
    return false;
  const RowLayout layout(planner, node.inputs[0], {axis});
  const Kernels* kernels = &planner.kernels;
  if (!input.is_quantized()) {
    layout.add_step(planner, "softmax", {index},
                    [=](const RowsCall& call, const Work&) { kernels->float_softmax(call); });
    return true;
  }
  const auto* table = planner.constants().keep(
      std::vector{softmax_table(input.encoding, planner.graph[node.output].encoding)});
  const int64_t words = layout.vectors() * kernels->lanes;
  const BufferId powers = planner.scratch(planner.threads * words * 4);
  layout.add_step(
      planner, "softmax", {index},
      [=](const RowsCall& call, const Work& work) {
        kernels->byte_softmax(*table, work.as<int32_t>(powers) + work.thread * words, call);
      },
      powers);
  return true;
}

bool lower_normalization(Planner& planner, int index) {
  const std::optional<SpelledNormalization> found =
      find_normalization(planner.graph, planner.uses, index);
  if (!found) return false;
  const int last_axis = static_cast<int>(planner.graph[found->input].shape.size()) - 1;
  const RowLayout layout(planner, found->input, {last_axis}, true);
  const auto padded = [&](std::vector<float> values) {
    values.resize(round_up<size_t>(values.size(), kMaxLanes));
    return planner.constants().keep(values);
  };
  const Normalization form{found->centres, found->epsilon, padded(found->scales),
                           padded(found->shifts)};
  layout.add_step(planner, "normalize", found->nodes,
                  [=, kernel = planner.kernels.normalize_rows](const RowsCall& call, const Work&) {
                    kernel(form, call);
                  });
  return true;
}

}  // namespace dunnock::cpu
