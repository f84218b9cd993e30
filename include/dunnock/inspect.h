#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dunnock/model.h"

namespace dunnock {

struct LayerInfo {
  /// Short and unique in the model, such as "conv3", "dw4" or "add1".
  std::string name;
  /// What the model's file calls the node.
  std::string node_name;
  /// "Conv"; and with its attributes, "Conv 3x3 stride=2,2 clamp=0,6".
  std::string operator_name;
  std::string description;
  /// Images are channels-last.
  TensorInfo output;
  int64_t macs = 0;
  /// Weights and biases. A tensor that layers share counts for the first of them.
  int64_t weight_bytes = 0;
  /// Whether it computes in floating point. Conversions and data movement do not compute.
  bool is_float = false;
};

struct Inspection {
  std::vector<LayerInfo> layers;
  int64_t macs = 0;
  int64_t weight_bytes = 0;
  /// What the host engine needs for activations and scratch in one run of one sample.
  int64_t ram_bytes = 0;
  /// What is left of `macs` once dead channels are removed, which is what back ends compute.
  int64_t live_macs = 0;
  /// Whether any layer computes in int8.
  bool is_quantized = false;
  /// The names of the layers of a quantized model that compute in float.
  std::vector<std::string> float_layers;
};

Inspection inspect(const Model& model);

}  // namespace dunnock
