// A sparse tensor is a tree with a level for each axis, and one more for each axis that is cut into
// blocks. A node of a dense level has all of its children; one of a sparse level lists them.
#include "formats/tflite/sparse.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "formats/builder.h"
#include "formats/tflite/model_file.h"

namespace dunnock::tflite {
namespace {

[[noreturn]] void refuse_sparsity() { refuse("its sparse form is damaged"); }

std::vector<int64_t> numbers_in(schema::SparseIndices type, const void* table) {
  const auto widened = [](const auto* list) {
    const auto values = copy_of(list->values());
    return std::vector<int64_t>(values.begin(), values.end());
  };
  if (table == nullptr) refuse_sparsity();
  switch (type) {
    case schema::SparseIndices::Int32List:
      return widened(static_cast<const schema::Int32List*>(table));
    case schema::SparseIndices::Uint16List:
      return widened(static_cast<const schema::Uint16List*>(table));
    case schema::SparseIndices::Uint8List:
      return widened(static_cast<const schema::Uint8List*>(table));
    default:
      refuse_sparsity();
  }
}

/// The sizes and strides of the axes, followed by those within a block.
StridedView blocked_view(const schema::Sparsity& sparsity, const Shape& shape,
                         const std::vector<int64_t>& order) {
  StridedView view = StridedView::whole(shape);
  for (const int64_t axis : integers_of(sparsity.blocked_axes())) {
    const auto level = std::ranges::find(order, std::ssize(view.shape));
    if (axis < 0 || axis >= std::ssize(shape) || level == order.end()) refuse_sparsity();
    const int64_t block = sparsity.levels()->Get(level - order.begin())->size();
    if (block < 1 || view.shape[axis] % block != 0) refuse_sparsity();
    view.shape.push_back(block);
    view.strides.push_back(view.strides[axis]);
    view.shape[axis] /= block;
    view.strides[axis] *= block;
  }
  return view;
}

/// Where the children of the nodes at `parents` start in the tensor.
std::vector<int64_t> children_of(const std::vector<int64_t>& parents,
                                 const schema::SparseLevel& level, int64_t size, int64_t stride) {
  std::vector<int64_t> children;
  if (!level.is_sparse()) {
    expect_foldable({std::ssize(parents), size});
    for (const int64_t parent : parents) {
      for (int64_t i = 0; i < size; ++i) children.push_back(parent + i * stride);
    }
    return children;
  }
  const std::vector<int64_t> bounds = numbers_in(level.bounds_type(), level.bounds());
  const std::vector<int64_t> indices = numbers_in(level.indices_type(), level.indices());
  if (bounds.size() != parents.size() + 1 || bounds[0] != 0 || !std::ranges::is_sorted(bounds) ||
      bounds.back() > std::ssize(indices)) {
    refuse_sparsity();
  }
  for (size_t parent = 0; parent < parents.size(); ++parent) {
    for (int64_t i = bounds[parent]; i < bounds[parent + 1]; ++i) {
      if (indices[i] < 0 || indices[i] >= size) refuse_sparsity();
      children.push_back(parents[parent] + indices[i] * stride);
    }
  }
  return children;
}

}  // namespace

Tensor densified(const schema::Sparsity& sparsity, const Shape& shape, const Tensor& values) {
  expect_foldable(shape);
  const std::vector<int64_t> order = integers_of(sparsity.order());
  if (sparsity.levels() == nullptr || sparsity.levels()->size() != order.size() ||
      order.size() > 2 * kMaxRank || element_count(shape) == 0) {
    refuse_sparsity();
  }
  const StridedView view = blocked_view(sparsity, shape, order);
  std::vector<int64_t> places = {0};
  for (size_t level = 0; level < order.size(); ++level) {
    const int64_t axis = order[level];
    if (axis < 0 || axis >= std::ssize(view.shape) || std::ranges::count(order, axis) > 1)
      refuse_sparsity();
    places =
        children_of(places, *sparsity.levels()->Get(level), view.shape[axis], view.strides[axis]);
  }
  if (std::ssize(places) != values.size()) refuse_sparsity();

  Tensor dense(values.dtype(), shape);
  const size_t width = size_of(values.dtype());
  for (size_t i = 0; i < places.size(); ++i)
    std::memcpy(&dense.bytes()[places[i] * width], &values.bytes()[i * width], width);
  return dense;
}

}  // namespace dunnock::tflite
