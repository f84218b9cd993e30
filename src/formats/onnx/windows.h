// The attributes that ONNX's convolutions and pools share.
#pragma once

#include "formats/onnx/onnx_node.h"

namespace dunnock::onnx {

enum class AutoPad : uint8_t { kExplicit, kValid, kSameUpper, kSameLower };

AutoPad auto_pad(const OnnxNode& node);

/// Gives a tensor with one spatial axis a height of 1. Refuses all but one or two spatial axes.
ValueId as_image(Builder& builder, ValueId x);
/// Undoes that for a node's result, if its input needed it.
ValueId as_input_rank(OnnxNode& node, ValueId image);

/// An attribute with `groups` numbers for each spatial axis, as if there were two such axes.
std::vector<int64_t> spatial_list(const OnnxNode& node, std::string_view name, int64_t fallback,
                                  size_t groups = 1);

/// The attributes of a node with three spatial axes, for those from `first` up to `end` alone.
Attributes on_spatial_axes(const OnnxNode& node, size_t first, size_t end);

/// The window as the attributes state it, before automatic padding.
Window stated_window(const OnnxNode& node, int64_t height, int64_t width);
/// The window that slides over `image`.
Window padded_window(const OnnxNode& node, ValueId image, int64_t height, int64_t width);

}  // namespace dunnock::onnx
