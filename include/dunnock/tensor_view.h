#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "dunnock/tensor.h"

namespace dunnock {

/// A dense row-major array in someone else's memory, which must be aligned for its type.
class TensorView {
 public:
  TensorView(DType dtype, Shape shape, const void* elements)
      : dtype_(dtype),
        shape_(std::move(shape)),
        bytes_(static_cast<const std::byte*>(elements), element_count(shape_) * size_of(dtype)) {}

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  DType dtype_;
  Shape shape_;
  std::span<const std::byte> bytes_;
};

}  // namespace dunnock
