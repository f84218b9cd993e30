#include "formats/compose/movement.h"

#include <algorithm>
#include <numeric>

#include "formats/constants.h"
#include "formats/onnx/onnx_node.h"

namespace dunnock::onnx {
namespace {

using compose::Integers;

Integers first_axes(size_t count) {
  Integers axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

ValueId import_reshape(OnnxNode& node) {
  const Shape input = node.shape(0);
  Shape shape = node.integers(1);
  for (size_t axis = 0; axis < std::min(shape.size(), input.size()); ++axis) {
    if (shape[axis] == 0 && !node.flag("allowzero")) shape[axis] = input[axis];
  }
  return compose::reshape(node.builder, node.input(0), shape);
}

ValueId import_flatten(OnnxNode& node) {
  const Shape shape = node.shape(0);
  const int64_t stated = node.attribute<int64_t>("axis", 1);
  const size_t axis = stated == std::ssize(shape) ? stated : resolve_axis(stated, shape.size());
  return compose::reshape(node.builder, node.input(0),
                          {extent(shape, 0, axis), extent(shape, axis, shape.size())});
}

ValueId import_squeeze(OnnxNode& node) {
  return compose::squeeze(node.builder, node.input(0), node.list("axes", 1));
}

ValueId import_unsqueeze(OnnxNode& node) {
  return compose::unsqueeze(node.builder, node.input(0), node.list("axes", 1));
}

ValueId import_transpose(OnnxNode& node) {
  const Integers axes = first_axes(node.shape(0).size());
  return compose::transpose(node.builder, node.input(0),
                            node.attribute<Integers>("perm", {axes.rbegin(), axes.rend()}));
}

ValueId import_slice(OnnxNode& node) {
  const Integers starts = node.list("starts", 1);
  const Integers ends = node.list("ends", 2);
  Integers axes = node.list("axes", 3);
  if (axes.empty()) axes = first_axes(starts.size());
  const Integers steps = node.has(4) ? node.integers(4) : Integers(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    refuse("its starts, ends, axes and steps differ in length");
  }
  ValueId x = node.input(0);
  for (size_t i = 0; i < axes.size(); ++i)
    x = compose::slice(node.builder, x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

ValueId import_split(OnnxNode& node) {
  const Shape shape = node.shape(0);
  const int axis = resolve_axis(node.attribute<int64_t>("axis", 0), shape.size());
  Integers sizes = node.list("split", 1);
  if (const int64_t count = std::ssize(node.proto.outputs); sizes.empty() && count > 0) {
    sizes.assign(count, ceil_div(shape[axis], count));
    sizes.back() = shape[axis] - sizes[0] * (count - 1);
  }
  return node.results(compose::split(node.builder, node.input(0), axis, sizes));
}

ValueId import_concat(OnnxNode& node) {
  const Builder& builder = node.builder;
  const std::vector<ValueId> parts = node.inputs();
  // ONNX joins stored elements, and the graph real values.
  const auto stored_as = [&](ValueId id) {
    return is_real_constant(builder[id]) ? Encoding{} : builder[id].encoding;
  };
  for (const ValueId part : parts) {
    if (stored_as(part) != stored_as(parts[0])) {
      refuse("it joins {} with {}", to_string(stored_as(parts[0])), to_string(stored_as(part)));
    }
  }
  return compose::concat(node.builder, parts, node.attribute<int64_t>("axis"));
}

ValueId import_pad(OnnxNode& node) {
  using compose::PadMode;
  const size_t rank = node.shape(0).size();
  const Integers pads = node.list("pads", 1);
  const Integers axes = node.has(3) ? node.integers(3) : first_axes(rank);
  if (pads.size() != 2 * axes.size())
    refuse("its pads {} do not fit {} axes", to_string(pads), axes.size());
  Pad cells{Integers(rank), Integers(rank), node.attribute<float>("value", node.element(2))};
  for (size_t i = 0; i < axes.size(); ++i) {
    cells.before[resolve_axis(axes[i], rank)] = pads[i];
    cells.after[resolve_axis(axes[i], rank)] = pads[axes.size() + i];
  }
  const auto mode = node.choice<PadMode>("mode", {{"constant", PadMode::kConstant},
                                                  {"edge", PadMode::kEdge},
                                                  {"reflect", PadMode::kReflect},
                                                  {"wrap", PadMode::kWrap}});
  return compose::pad(node.builder, node.input(0), std::move(cells), mode);
}

ValueId import_expand(OnnxNode& node) {
  return compose::expand(node.builder, node.input(0), node.integers(1));
}

ValueId import_tile(OnnxNode& node) {
  return compose::tile(node.builder, node.input(0), node.integers(1));
}

compose::BlockOrder block_order(const OnnxNode& node) {
  using compose::BlockOrder;
  return node.choice<BlockOrder>(
      "mode", {{"DCR", BlockOrder::kCellThenChannel}, {"CRD", BlockOrder::kChannelThenCell}});
}

ValueId import_depth_to_space(OnnxNode& node) {
  const int64_t block = node.attribute<int64_t>("blocksize");
  return compose::depth_to_space(node.builder, node.input(0), block, block, Layout::kChannelsFirst,
                                 block_order(node));
}

ValueId import_space_to_depth(OnnxNode& node) {
  return compose::space_to_depth(node.builder, node.input(0), node.attribute<int64_t>("blocksize"),
                                 Layout::kChannelsFirst, block_order(node));
}

}  // namespace

Importers movement_importers() {
  return {
      {"Concat", import_concat},
      {"DepthToSpace", import_depth_to_space},
      {"Expand", import_expand},
      {"Flatten", import_flatten},
      {"Pad", import_pad},
      {"Reshape", import_reshape},
      {"Slice", import_slice},
      {"SpaceToDepth", import_space_to_depth},
      {"Split", import_split},
      {"Squeeze", import_squeeze},
      {"Tile", import_tile},
      {"Transpose", import_transpose},
      {"Unsqueeze", import_unsqueeze},
  };
}

}  // namespace dunnock::onnx
