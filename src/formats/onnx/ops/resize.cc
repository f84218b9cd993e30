#include <cmath>

#include "formats/compose/math.h"
#include "formats/constants.h"
#include "formats/onnx/onnx_node.h"

namespace dunnock::onnx {
namespace {

/// How one axis is resized. Positions are computed in float32, as the runtimes do, because that
/// decides which cell is nearest.
struct Resizing {
  int axis;
  float from;
  float to;
  float scale;
};

using Position = float (*)(float cell, const Resizing&);
using Rounding = float (*)(float position);

float asymmetric(float cell, const Resizing& r) { return cell / r.scale; }
float half_pixel(float cell, const Resizing& r) { return (cell + 0.5F) / r.scale - 0.5F; }
float tf_half_pixel(float cell, const Resizing& r) { return (cell + 0.5F) / r.scale; }
float pytorch_half_pixel(float cell, const Resizing& r) {
  return r.to > 1 ? half_pixel(cell, r) : 0;
}
float align_corners(float cell, const Resizing& r) {
  return r.to > 1 ? cell * (r.from - 1) / (r.to - 1) : 0;
}
float half_pixel_symmetric(float cell, const Resizing& r) {
  return r.from / 2 * (1 - r.to / (r.scale * r.from)) + half_pixel(cell, r);
}

float down(float position) { return std::floor(position); }
float up(float position) { return std::ceil(position); }
float nearest_or_down(float position) { return std::ceil(position - 0.5F); }
float nearest_or_up(float position) { return std::floor(position + 0.5F); }

bool has_old_form(const OnnxNode& node) { return node.opset < 11 || node.proto.type == "Upsample"; }

Position position_rule(const OnnxNode& node) {
  if (has_old_form(node)) return asymmetric;
  return node.choice<Position>("coordinate_transformation_mode",
                               {{"half_pixel", half_pixel},
                                {"half_pixel_symmetric", half_pixel_symmetric},
                                {"pytorch_half_pixel", pytorch_half_pixel},
                                {"tf_half_pixel_for_nn", tf_half_pixel},
                                {"align_corners", align_corners},
                                {"asymmetric", asymmetric}});
}

Rounding rounding_rule(const OnnxNode& node, const Resizing& resizing) {
  if (has_old_form(node)) return resizing.scale < 1 ? up : down;
  return node.choice<Rounding>("nearest_mode", {{"round_prefer_floor", nearest_or_down},
                                                {"round_prefer_ceil", nearest_or_up},
                                                {"floor", down},
                                                {"ceil", up}});
}

/// The scale or the size of each axis that is resized.
std::vector<double> targets_of(const OnnxNode& node, bool has_sizes) {
  if (node.has_attribute("scales")) {
    const auto& scales = node.attribute<std::vector<float>>("scales");
    return {scales.begin(), scales.end()};
  }
  return reals_of(node.builder[node.constant(has_sizes ? 3 : has_old_form(node) ? 1 : 2)]);
}

std::vector<Resizing> resizings_of(const OnnxNode& node) {
  const Shape shape = node.shape(0);
  const auto axes = node.attribute<compose::Integers>("axes", compose::axes_from(0, shape.size()));
  const bool has_sizes = node.has(3) && element_count(node.shape(3)) > 0;
  const std::vector<double> targets = targets_of(node, has_sizes);
  if (targets.size() != axes.size())
    refuse("it has {} scales or sizes for {} axes", targets.size(), axes.size());
  std::vector<Resizing> resizings;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = resolve_axis(axes[i], shape.size());
    const auto from = static_cast<float>(shape[axis]);
    const auto target = static_cast<float>(targets[i]);
    const Resizing resizing{axis, from, has_sizes ? target : std::floor(from * target),
                            has_sizes ? target / from : target};
    if (!(resizing.to >= 1 && resizing.to <= kMaxFoldedElements)) {
      refuse("it resizes axis {} from {} to {} cells", axis, resizing.from, resizing.to);
    }
    if (resizing.scale != 1) resizings.push_back(resizing);
  }
  return resizings;
}

ValueId import_resize(OnnxNode& node) {
  const bool is_linear =
      node.choice<bool>("mode", {{"nearest", false}, {"linear", true}, {"bilinear", true}});
  node.choice<bool>("keep_aspect_ratio_policy", {{"stretch", true}});
  const Position position = position_rule(node);
  Builder& builder = node.builder;
  ValueId x = node.input(0);
  const Encoding encoding = builder[x].encoding;
  const bool blends_codes = is_linear && encoding.is_quantized() && !builder[x].is_constant();
  if (is_linear) x = blends_codes ? dequantize(builder, x, encoding) : node.operand(0);
  for (const Resizing& resizing : resizings_of(node)) {
    if (node.flag("antialias") && resizing.scale < 1) refuse("antialiasing is not supported");
    const auto size = static_cast<int64_t>(resizing.to);
    const auto source = [&](int64_t cell) { return position(static_cast<float>(cell), resizing); };
    const Rounding round = rounding_rule(node, resizing);
    x = is_linear ? compose::interpolate(builder, x, resizing.axis, size, source)
                  : compose::pick(builder, x, resizing.axis, size, [&](int64_t cell) {
                      return static_cast<int64_t>(round(source(cell)));
                    });
  }
  return blends_codes ? builder.add(Identity{}, {x}, encoding) : x;
}

}  // namespace

Importers resize_importers() { return {{"Resize", import_resize}, {"Upsample", import_resize}}; }

}  // namespace dunnock::onnx
