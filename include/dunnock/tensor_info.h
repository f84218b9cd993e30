#pragma once

#include <cstdint>
#include <string>

#include "dunnock/tensor.h"

namespace dunnock {

/// An input or output of a model.
struct TensorInfo {
  std::string name;
  DType dtype = DType::kFloat32;
  /// A free batch size stands here as 1, and any other free size as -1.
  Shape shape;
  /// The real value of a code is scale * (code - zero_point). The scale is 0 if not quantized.
  float scale = 0;
  int32_t zero_point = 0;

  bool operator==(const TensorInfo&) const = default;
};

}  // namespace dunnock
