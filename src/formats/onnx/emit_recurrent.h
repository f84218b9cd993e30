#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "formats/onnx/emitter.h"

namespace dunnock::onnx {

/// Emits each recurrent layer once, for all the nodes that yield its results.
class RecurrentEmitter {
 public:
  RecurrentEmitter(Emitter& emitter, const Graph& graph, Names& node_names)
      : emitter_(emitter), graph_(graph), uses_(graph), node_names_(node_names) {}

  /// Returns the node's result as floats. `real_inputs` is called for a layer's first node.
  std::string emit(const Node& node, const std::function<std::vector<std::string>()>& real_inputs);

 private:
  /// ONNX's three outputs.
  std::vector<std::string> emit_layer(const Node& node, std::vector<std::string> inputs);
  std::string first_state(const Node& node, const std::vector<std::string>& inputs, size_t index);
  std::vector<std::string> more_outputs(size_t count);

  Emitter& emitter_;
  const Graph& graph_;
  Uses uses_;
  Names& node_names_;
  /// By the layer's first node.
  std::map<int, std::vector<std::string>> layers_;
};

}  // namespace dunnock::onnx
