#include "core/shape.h"

#include <fmt/format.h>

#include <cstring>

#include "core/error.h"

namespace dunnock {

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

int64_t element_count(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    refuse("a tensor has {} axes, and the limit is {}", shape.size(), kMaxRank);
  }
  // Empty axes count as 1 here, so that no partial product of a valid shape can overflow.
  int64_t bound = 1;
  for (const int64_t size : shape) {
    if (size < 0) refuse("the shape {} has a negative size", to_string(shape));
    if (size > kMaxElements || (bound *= std::max<int64_t>(size, 1)) > kMaxElements) {
      refuse("the shape {} is past the limit of {} elements", to_string(shape), kMaxElements);
    }
  }
  return extent(shape, 0, shape.size());
}

int64_t extent(const Shape& shape, size_t first, size_t last) {
  int64_t count = 1;
  for (size_t axis = first; axis < last; ++axis) count *= shape[axis];
  return count;
}

int resolve_axis(int64_t axis, size_t rank) {
  const auto axes = static_cast<int64_t>(rank);
  if (axis < -axes || axis >= axes) refuse("a tensor with {} axes has no axis {}", rank, axis);
  return static_cast<int>(axis < 0 ? axis + axes : axis);
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] != 1 && shorter[i] != size) {
      refuse("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
    }
  }
  return result;
}

StridedView StridedView::whole(const Shape& shape) {
  StridedView view{shape, std::vector<int64_t>(shape.size())};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    view.strides[axis] = extent(shape, axis + 1, shape.size());
  }
  return view;
}

StridedView StridedView::broadcast(const Shape& from, const Shape& to) {
  StridedView view{to, std::vector<int64_t>(to.size())};
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) continue;
    view.strides[to.size() - from.size() + axis] = extent(from, axis + 1, from.size());
  }
  return view;
}

Tensor copy_view(const Tensor& tensor, const StridedView& view) {
  Tensor result(tensor.dtype(), view.shape);
  const size_t width = size_of(tensor.dtype());
  const std::byte* from = tensor.bytes().data();
  std::byte* to = result.bytes().data();
  view.for_each([&](int64_t i, int64_t position) {
    std::memcpy(to + i * width, from + position * width, width);
  });
  return result;
}

StridedView transposed_view(const Shape& shape, const std::vector<int>& permutation) {
  const StridedView whole = StridedView::whole(shape);
  StridedView view;
  for (const int axis : permutation) {
    view.shape.push_back(shape[axis]);
    view.strides.push_back(whole.strides[axis]);
  }
  return view;
}

Tensor transposed(const Tensor& tensor, const std::vector<int>& permutation) {
  return copy_view(tensor, transposed_view(tensor.shape(), permutation));
}

}  // namespace dunnock
