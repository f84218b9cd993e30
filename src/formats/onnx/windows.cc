#include "formats/onnx/windows.h"

#include "formats/compose/linear.h"
#include "formats/compose/movement.h"

namespace dunnock::onnx {

AutoPad auto_pad(const OnnxNode& node) {
  return node.choice<AutoPad>("auto_pad", {{"NOTSET", AutoPad::kExplicit},
                                           {"", AutoPad::kExplicit},
                                           {"VALID", AutoPad::kValid},
                                           {"SAME_UPPER", AutoPad::kSameUpper},
                                           {"SAME_LOWER", AutoPad::kSameLower}});
}

ValueId as_image(Builder& builder, ValueId x) {
  if (builder.rank(x) == 3) return compose::unsqueeze(builder, x, {2});
  if (builder.rank(x) != 4) {
    refuse("'{}' has the shape {}, which does not have the spatial axes that are supported here",
           builder[x].name, to_string(builder.shape(x)));
  }
  return x;
}

ValueId as_input_rank(OnnxNode& node, ValueId image) {
  return node.shape(0).size() == 3 ? compose::squeeze(node.builder, image, {2}) : image;
}

std::vector<int64_t> spatial_list(const OnnxNode& node, std::string_view name, int64_t fallback,
                                  size_t groups) {
  const size_t axes = node.shape(0).size() - 2;
  const auto stated = node.attribute<std::vector<int64_t>>(name, {});
  if (!stated.empty() && stated.size() != axes * groups) {
    refuse("its {} are {}, but its input has {} spatial axes", name, to_string(stated), axes);
  }
  std::vector<int64_t> list(2 * groups, fallback);
  for (size_t i = 0; i < stated.size(); ++i) list[axes == 2 ? i : 2 * i + 1] = stated[i];
  return list;
}

Attributes on_spatial_axes(const OnnxNode& node, size_t first, size_t end) {
  Attributes attributes = node.proto.attributes;
  for (const std::string name :
       {"dilations", "kernel_shape", "output_padding", "output_shape", "pads", "strides"}) {
    const auto stated = node.attribute<std::vector<int64_t>>(name, {});
    if (stated.empty()) continue;
    if (stated.size() != (name == "pads" ? 6 : 3))
      refuse("its {} are {}, but its input has 3 spatial axes", name, to_string(stated));
    std::vector<int64_t> kept;
    for (size_t i = 0; i < stated.size(); ++i) {
      if (i % 3 >= first && i % 3 < end) kept.push_back(stated[i]);
    }
    attributes[name] = std::move(kept);
  }
  return attributes;
}

Window stated_window(const OnnxNode& node, int64_t height, int64_t width) {
  const std::vector<int64_t> strides = spatial_list(node, "strides", 1);
  const std::vector<int64_t> dilations = spatial_list(node, "dilations", 1);
  const std::vector<int64_t> pads = auto_pad(node) == AutoPad::kExplicit
                                        ? spatial_list(node, "pads", 0, 2)
                                        : std::vector<int64_t>(4);
  const Window window{{height, strides[0], dilations[0], pads[0], pads[2]},
                      {width, strides[1], dilations[1], pads[1], pads[3]},
                      Layout::kChannelsFirst};
  compose::expect_valid(window.y);
  compose::expect_valid(window.x);
  return window;
}

Window padded_window(const OnnxNode& node, ValueId image, int64_t height, int64_t width) {
  Window window = stated_window(node, height, width);
  const AutoPad mode = auto_pad(node);
  if (mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower) {
    window.y.pad_to_same(node.builder[image].shape[2]);
    window.x.pad_to_same(node.builder[image].shape[3]);
  }
  if (mode == AutoPad::kSameLower) {
    std::swap(window.y.pad_before, window.y.pad_after);
    std::swap(window.x.pad_before, window.x.pad_after);
  }
  return window;
}

}  // namespace dunnock::onnx
