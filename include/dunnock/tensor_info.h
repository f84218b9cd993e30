#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "dunnock/tensor.h"

namespace dunnock {

/// An input or output of a model.
struct TensorInfo {
  std::string name;
  DType dtype = DType::kFloat32;
  /// A free batch size stands here as 1.
  Shape shape;
  /// If there is a scale, elements are codes for scale * (code - zero_point).
  std::optional<float> scale;
  int32_t zero_point = 0;

  bool operator==(const TensorInfo&) const = default;
};

}  // namespace dunnock
