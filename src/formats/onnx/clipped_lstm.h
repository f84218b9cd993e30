// ONNX's LSTM cannot clip its cell, as TFLite's does. Such a layer is saved as a Scan over one
// step and a Clip, and that Scan is read back as the layer.
#pragma once

#include <optional>
#include <string>

#include "formats/onnx/proto.h"

namespace dunnock::onnx {

/// The Scan's inputs are the first hidden state, the first cell and the steps. The body reads these
/// tensors of the graph around it.
struct ClippedLstm {
  /// What the names of the body's own tensors start with.
  std::string prefix;
  int64_t units;
  std::string input_weights;
  std::string hidden_weights;
  std::string bias;
  /// The list [0].
  std::string first_axis;
  std::string least;
  std::string greatest;

  GraphProto body() const;
  /// None unless body() gives these very nodes.
  static std::optional<ClippedLstm> of(const GraphProto& body);
};

}  // namespace dunnock::onnx
