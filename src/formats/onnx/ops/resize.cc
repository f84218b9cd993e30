#include <algorithm>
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

/// The one scale that makes all axes fit their sizes, if the aspect is to be kept.
std::optional<float> common_scale(const OnnxNode& node, const std::vector<Resizing>& resizings) {
  const int policy = node.choice<int>("keep_aspect_ratio_policy",
                                      {{"stretch", 0}, {"not_larger", -1}, {"not_smaller", 1}});
  if (policy == 0 || resizings.empty()) return std::nullopt;
  const auto [least, most] = std::ranges::minmax(resizings, {}, &Resizing::scale);
  return (policy < 0 ? least : most).scale;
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
    resizings.push_back({axis, from, has_sizes ? target : std::floor(from * target),
                         has_sizes ? target / from : target});
  }
  const std::optional<float> scale = has_sizes ? common_scale(node, resizings) : std::nullopt;
  for (Resizing& resizing : resizings) {
    if (scale)
      resizing = {resizing.axis, resizing.from, std::round(resizing.from * *scale), *scale};
    if (!(resizing.to >= 1 && resizing.to <= kMaxFoldedElements && resizing.from >= 1)) {
      refuse("it resizes axis {} from {} to {} cells", resizing.axis, resizing.from, resizing.to);
    }
  }
  std::erase_if(resizings, [](const Resizing& resizing) { return resizing.scale == 1; });
  return resizings;
}

enum class Blend : uint8_t { kNearest, kLinear, kCubic };

/// The weights of the cells around a position.
struct Filter {
  Blend blend;
  float cubic_coefficient;
  /// Above 1 for antialiasing.
  float width;
  bool excludes_outside;

  float weight(float distance) const {
    const float d = std::abs(distance) / width;
    if (blend == Blend::kLinear) return std::max(1 - d, 0.0F);
    const float a = cubic_coefficient;
    if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
  }

  std::vector<compose::Tap> taps(float position, int64_t size) const {
    const float reach = width * (blend == Blend::kLinear ? 1.0F : 2.0F);
    std::vector<compose::Tap> taps;
    float total = 0;
    const auto last = static_cast<int64_t>(std::floor(position + reach));
    for (auto cell = static_cast<int64_t>(std::floor(position - reach)) + 1; cell <= last; ++cell) {
      if (excludes_outside && (cell < 0 || cell >= size)) continue;
      taps.push_back({cell, weight(static_cast<float>(cell) - position)});
      total += taps.back().weight;
    }
    for (compose::Tap& tap : taps) tap.weight /= total;
    return taps;
  }
};

ValueId resize_axis(OnnxNode& node, ValueId x, Blend blend, const Resizing& resizing) {
  Builder& builder = node.builder;
  const auto size = static_cast<int64_t>(resizing.to);
  const Position position = position_rule(node);
  const auto source = [&](int64_t cell) { return position(static_cast<float>(cell), resizing); };
  if (blend == Blend::kNearest) {
    const Rounding round = rounding_rule(node, resizing);
    return compose::pick(builder, x, resizing.axis, size,
                         [&](int64_t cell) { return static_cast<int64_t>(round(source(cell))); });
  }
  const bool antialiases = node.flag("antialias") && resizing.scale < 1;
  if (blend == Blend::kLinear && !antialiases)
    return compose::interpolate(builder, x, resizing.axis, size, source);
  const Filter filter{blend, node.attribute<float>("cubic_coeff_a", -0.75F),
                      antialiases ? 1 / resizing.scale : 1, node.flag("exclude_outside")};
  return compose::resample(builder, x, resizing.axis, size, [&](int64_t cell) {
    return filter.taps(source(cell), static_cast<int64_t>(resizing.from));
  });
}

ValueId import_resize(OnnxNode& node) {
  const auto blend = node.choice<Blend>("mode", {{"nearest", Blend::kNearest},
                                                 {"linear", Blend::kLinear},
                                                 {"bilinear", Blend::kLinear},
                                                 {"cubic", Blend::kCubic}});
  Builder& builder = node.builder;
  ValueId x = node.input(0);
  const Encoding encoding = builder[x].encoding;
  const bool blends = blend != Blend::kNearest;
  const bool blends_codes = blends && encoding.is_quantized() && !builder[x].is_constant();
  if (blends) x = blends_codes ? dequantize(builder, x, encoding) : node.operand(0);
  position_rule(node);
  for (const Resizing& resizing : resizings_of(node)) x = resize_axis(node, x, blend, resizing);
  return blends_codes ? builder.add(Identity{}, {x}, encoding) : x;
}

}  // namespace

Importers resize_importers() { return {{"Resize", import_resize}, {"Upsample", import_resize}}; }

}  // namespace dunnock::onnx
