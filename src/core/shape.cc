#include "core/shape.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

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

namespace {

/// The last two axes go in tiles, so that a transposition uses all of each line that it loads.
template <typename Element>
void copy_in_tiles(const std::byte* source, StridedView view, std::byte* destination) {
  constexpr int64_t kTile = 32;
  const auto take_axis = [&view] {
    if (view.shape.empty()) return std::pair<int64_t, int64_t>(1, 0);
    const std::pair axis(view.shape.back(), view.strides.back());
    view.shape.pop_back();
    view.strides.pop_back();
    return axis;
  };
  const std::pair columns = take_axis();
  const std::pair rows = take_axis();
  view.for_each([=](int64_t plane, int64_t position) {
    const auto [width, column_step] = columns;
    const auto [height, row_step] = rows;
    const Element* from = reinterpret_cast<const Element*>(source) + position;
    Element* to = reinterpret_cast<Element*>(destination) + plane * height * width;
    for (int64_t top = 0; top < height; top += kTile) {
      for (int64_t left = 0; left < width; left += kTile) {
        const int64_t right = std::min(left + kTile, width);
        for (int64_t y = top; y < std::min(top + kTile, height); ++y) {
          for (int64_t x = left; x < right; ++x)
            to[y * width + x] = from[y * row_step + x * column_step];
        }
      }
    }
  });
}

}  // namespace

Tensor copy_view(const Tensor& tensor, const StridedView& view) {
  Tensor result(tensor.dtype(), view.shape);
  if (result.size() == 0) return result;
  const size_t width = size_of(tensor.dtype());
  const auto copy = width == 1   ? copy_in_tiles<uint8_t>
                    : width == 2 ? copy_in_tiles<uint16_t>
                    : width == 4 ? copy_in_tiles<uint32_t>
                                 : copy_in_tiles<uint64_t>;
  copy(tensor.bytes().data(), view, result.bytes().data());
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
