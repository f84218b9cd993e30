#pragma once

#include <filesystem>
#include <string_view>

#include "formats/model_source.h"

namespace dunnock {

/// Imports an ONNX or TFLite file, told apart by content. A refusal names the file and every node
/// at fault. The graph passes `check`, and:
///  - Shape arithmetic and constants are folded, and a free batch is set to 1.
///  - Windows are in the file's own layout, and one-dimensional ones have height 1.
///  - Batch norm is Mul and Add by constants. ReLU and Clip are Identity with a clamp.
///  - ONNX quantization is Identity nodes around float nodes, and the Encoding of constants.
///    TFLite's quantized operators are quantized nodes.
///  - Activations are never float16, but for inputs and outputs behind an Identity.
Graph read_model(const std::filesystem::path& path);

/// The same for a model in memory, which cannot have external data.
Graph parse_model(std::string_view bytes);

/// The same for a model that may have sizes to fix first.
struct OpenedModel {
  std::optional<Graph> graph;
  /// Kept if inputs of other shapes need an import of their own.
  std::optional<ModelSource> source;
};

OpenedModel open_model(const std::filesystem::path& path);
OpenedModel open_model_bytes(std::string_view bytes);

}  // namespace dunnock
