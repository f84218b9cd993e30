// Operators that move values are walks over views.

#include "mcu/kernels/finish.h"
#include "mcu/kernels/walk.h"

namespace dunnock::mcu {
namespace {

/// Real values, stored as the node would store them.
ValueId constant_like_output(const Site& site, const Shape& shape, std::span<const double> reals) {
  const Value output = site.output();
  Tensor tensor(output.encoding.dtype, shape);
  Result result(tensor, output.encoding, site.node.clamp);
  for (int64_t i = 0; i < std::ssize(reals); ++i) result.set(i, {reals[i]});
  return site.graph.add_constant(output.name, std::move(tensor), output.encoding);
}

Walk copying(const StridedView& to, const Walked& from) {
  Walk walk = mapping(to, from);
  walk.kernel.types.emplace_back("Finish", "Unchanged");
  walk.only_copies = true;
  return walk;
}

Walk moving(const Site& site, size_t index, const StridedView& from, const StridedView& to) {
  const Value input = site.input(index);
  if (input.is_constant()) {
    const std::vector<double> reals = reals_of(*input.constant, input.encoding);
    return copying(to, {constant_like_output(site, input.shape, reals), from});
  }
  Walk walk = mapping(to, {site.input_id(index), from});
  walk.only_copies = !finish_values(site, index, walk.kernel);
  return walk;
}

Walk reading(const Site& site, const StridedView& from) {
  return moving(site, 0, from, StridedView::whole(site.output().shape));
}

}  // namespace

Lowering lower(const Reshape& /*op*/, const Site& site) {
  return lower_walks(site, {reading(site, StridedView::whole(site.output().shape))});
}

Lowering lower(const Transpose& op, const Site& site) {
  return lower_walks(site, {reading(site, op.view(site.input().shape))});
}

Lowering lower_in_place(const Site& site) {
  const Value input = site.input();
  const ImageShape image = ImageShape::of(input.shape, Layout::kChannelsFirst);
  const int64_t lines = image.channels * image.height;
  std::vector<int32_t> starts;
  std::vector<bool> is_moved(lines);
  for (int32_t start = 0; start < lines; ++start) {
    if (!is_moved[start]) starts.push_back(start);
    for (int64_t to = start; !is_moved[to];
         to = to % image.channels * image.height + to / image.channels) {
      is_moved[to] = true;
    }
  }
  Kernel kernel{.function = "interleave_planes",
                .headers = {"planes.h"},
                .tensors = {{"Output", site.node.output}},
                .scratch = {{"Line", input.encoding.dtype}},
                .constants = {{"kChannels", image.channels},
                              {"kHeight", image.height},
                              {"kWidth", image.width},
                              {"kCycles", std::ssize(starts)}},
                .arrays = {array_of("starts", starts)},
                .code_bytes = 700};
  use_core(input.encoding.dtype == DType::kInt8 ? site.core : nullptr, kernel);
  return fixed_lowering({{site.input_id()}}, false, {input.size(), input.bytes() / lines},
                        {std::move(kernel)});
}

Lowering lower(const Slice& op, const Site& site) {
  return lower_walks(site, {reading(site, op.view(site.input().shape))});
}

Lowering lower(const Gather& op, const Site& site) {
  StridedView from = StridedView::whole(site.input().shape);
  from.shape = site.output().shape;
  Walk walk = reading(site, from);
  walk.picked_axis = op.axis;
  const std::vector<int32_t> indices(op.indices.begin(), op.indices.end());
  walk.kernel.arrays.push_back(array_of("indices", indices));
  return lower_walks(site, {walk});
}

Lowering lower(const Concat& op, const Site& site) {
  std::vector<Walk> walks;
  int64_t start = 0;
  for (size_t i = 0; i < site.node.inputs.size(); ++i) {
    const Shape shape = site.input(i).shape;
    const Slice place{op.axis, start, shape[op.axis]};
    walks.push_back(moving(site, i, StridedView::whole(shape), place.view(site.output().shape)));
    start += place.count;
  }
  return lower_walks(site, std::move(walks));
}

Lowering lower(const Pad& op, const Site& site) {
  const Shape from = site.input().shape;
  const Shape to = site.output().shape;
  const double value = op.value;
  const Walked filler{constant_like_output(site, {}, {&value, 1}), StridedView::broadcast({}, to)};
  return lower_walks(site, {copying(StridedView::whole(to), filler),
                            moving(site, 0, StridedView::whole(from), op.interior(from))});
}

}  // namespace dunnock::mcu
