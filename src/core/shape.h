#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "dunnock/tensor.h"

namespace dunnock {

template <typename T>
constexpr T ceil_div(T count, std::type_identity_t<T> unit) {
  return (count + unit - 1) / unit;
}

template <typename T>
constexpr T round_up(T count, std::type_identity_t<T> unit) {
  return ceil_div(count, unit) * unit;
}

/// "[1,3,128,128]".
std::string to_string(const Shape& shape);

/// The product of the sizes of axes [first, last).
int64_t extent(const Shape& shape, size_t first, size_t last);

/// Counts a negative axis from the end, and refuses one that the rank lacks.
int resolve_axis(int64_t axis, size_t rank);

/// NumPy's rule. Refuses shapes that do not agree.
Shape broadcast(const Shape& a, const Shape& b);

/// Where the elements of a view lie in a row-major array.
struct StridedView {
  Shape shape;
  std::vector<int64_t> strides;
  int64_t offset = 0;

  static StridedView whole(const Shape& shape);
  /// An array of shape `from`, repeated to the shape `to`.
  static StridedView broadcast(const Shape& from, const Shape& to);

  /// Calls visit(i, position) for each element i of the view, in order.
  template <typename Visit>
  void for_each(Visit&& visit) const {
    const int64_t count = element_count(shape);
    std::vector<int64_t> index(shape.size());
    int64_t position = offset;
    for (int64_t i = 0; i < count; ++i) {
      visit(i, position);
      for (size_t axis = shape.size(); axis-- > 0;) {
        position += strides[axis];
        if (++index[axis] < shape[axis]) break;
        position -= strides[axis] * shape[axis];
        index[axis] = 0;
      }
    }
  }
};

/// Copies the elements of a view out of a tensor.
Tensor copy_view(const Tensor& tensor, const StridedView& view);

/// Axis i of the result is axis permutation[i] of the input.
StridedView transposed_view(const Shape& shape, const std::vector<int>& permutation);
Tensor transposed(const Tensor& tensor, const std::vector<int>& permutation);

}  // namespace dunnock
