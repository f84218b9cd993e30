#include "cpu/view.h"

#include <algorithm>

namespace dunnock::cpu {
namespace {

/// Tables are built while compiling. One on the last axis also becomes a list of copies.
constexpr int64_t kMostTableEntries = 1 << 16;
constexpr int64_t kMostLastAxisEntries = 1024;

Axes axes_of(const Tensor& table) {
  Axes axes;
  for (size_t axis = 0; axis < table.shape().size(); ++axis) axes[axis] = table.shape()[axis] > 1;
  return axes;
}

Shape only_on(Axes axes, Shape shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = axes[axis] ? shape[axis] : 1;
  return shape;
}

/// The table with index(i) at each i below `count` on one axis.
template <typename Index>
Tensor select_entries(const Tensor& table, int axis, int64_t count, Index index) {
  Shape shape = table.shape();
  const int64_t size = std::exchange(shape[axis], count);
  const int64_t inner = extent(shape, axis + 1, shape.size());
  Tensor result(DType::kInt64, shape);
  const int64_t* from = table.values<int64_t>().data();
  int64_t* to = result.values<int64_t>().data();
  for (int64_t outer = extent(shape, 0, axis); outer > 0; --outer, from += size * inner) {
    for (int64_t i = 0; i < count; ++i) to = std::copy_n(from + index(i) * inner, inner, to);
  }
  return result;
}

/// What a step along `axis` adds, if that is the same everywhere in the table.
std::optional<std::vector<int64_t>> separate(const Tensor& table, int axis) {
  const std::span<const int64_t> entries = table.values<int64_t>();
  const int64_t size = table.shape()[axis];
  const int64_t inner = extent(table.shape(), axis + 1, table.shape().size());
  std::vector<int64_t> line(size);
  for (int64_t i = 0; i < size; ++i) line[i] = entries[i * inner] - entries[0];
  for (int64_t first = 0; first < table.size(); first += size * inner) {
    for (int64_t i = 1; i < size; ++i) {
      for (int64_t at = first; at < first + inner; ++at) {
        if (entries[at + i * inner] - entries[at] != line[i]) return std::nullopt;
      }
    }
  }
  return line;
}

/// The fewest neighbouring axes of one shape that become neighbouring axes of another.
struct Segment {
  Axes from;
  Axes to;
};

std::vector<Segment> segments_between(const Shape& from, const Shape& to) {
  std::vector<Segment> segments;
  Segment segment;
  int64_t from_size = 1;
  int64_t to_size = 1;
  for (size_t i = 0, j = 0; i < from.size() || j < to.size();) {
    if (i < from.size() && (from_size <= to_size || j == to.size())) {
      segment.from[i] = from[i] > 1;
      from_size *= from[i++];
    } else {
      segment.to[j] = to[j] > 1;
      to_size *= to[j++];
    }
    if (from_size == to_size && segment.from.any()) segments.push_back(std::exchange(segment, {}));
  }
  return segments;
}

/// The stride of these axes taken as one, if they have one.
std::optional<int64_t> joint_stride(const StridedView& view, Axes axes) {
  std::optional<int64_t> stride;
  int64_t size = 1;
  for (size_t axis = view.shape.size(); axis-- > 0;) {
    if (!axes[axis]) continue;
    if (!stride) stride = view.strides[axis];
    if (view.strides[axis] != *stride * size) return std::nullopt;
    size *= view.shape[axis];
  }
  return stride;
}

}  // namespace

View::View(const Stored& stored, const Shape& shape)
    : sources_{stored}, strided_{shape, std::vector<int64_t>(shape.size())} {
  if (shape.empty()) return;
  const size_t last = shape.size() - 1;
  for (size_t axis = 0; axis < last; ++axis) {
    if (shape[axis] > 1)
      strided_.strides[axis] = extent(shape, axis + 1, last) * stored.block_channels;
  }
  if (stored.channels <= 1) return;
  if (stored.is_plain() || stored.block_channels == 1) {
    strided_.strides[last] = stored.offset(0, 1) / stored.element_bytes;
    return;
  }
  std::vector<int64_t> channels(stored.channels);
  for (int64_t i = 0; i < stored.channels; ++i)
    channels[i] = stored.offset(0, i) / stored.element_bytes;
  add_table({only_on(Axes().set(last), shape), channels});
}

const StridedView* View::strided() const {
  return tables_.empty() && sources_.size() == 1 ? &strided_ : nullptr;
}

void View::add_table(Tensor table) {
  const int64_t first = table.values<int64_t>()[0];
  strided_.offset += first;
  for (int64_t& entry : table.values<int64_t>()) entry -= first;
  for (int axis = 0; axis < std::ssize(shape()); ++axis) {
    if (table.shape()[axis] == 1) continue;
    const std::optional<std::vector<int64_t>> line = separate(table, axis);
    if (!line) continue;
    table = select_entries(table, axis, 1, [](int64_t) { return 0; });
    const auto is_uneven = [&](int64_t a, int64_t b) { return b - a != (*line)[1]; };
    if (std::adjacent_find(line->begin(), line->end(), is_uneven) == line->end()) {
      strided_.strides[axis] = (*line)[1];
    } else {
      tables_.emplace_back(only_on(Axes().set(axis), shape()), *line);
    }
  }
  if (table.size() > 1) tables_.push_back(std::move(table));
}

Axes View::coupled_with(Axes axes) const {
  for (const Tensor& table : tables_) {
    if ((axes_of(table) & axes).any()) axes |= axes_of(table);
  }
  return axes;
}

Tensor View::positions(Axes axes) const {
  const Shape part = only_on(axes, shape());
  Tensor result(DType::kInt64, part);
  const std::span<int64_t> sums = result.values<int64_t>();
  StridedView{part, strided_.strides}.for_each([&](int64_t i, int64_t at) { sums[i] = at; });
  for (const Tensor& table : tables_) {
    if ((axes_of(table) & axes).none()) continue;
    const std::span<const int64_t> entries = table.values<int64_t>();
    StridedView::broadcast(table.shape(), part).for_each([&](int64_t i, int64_t at) {
      sums[i] += entries[at];
    });
  }
  return result;
}

View View::without(Axes axes) const {
  View rest = *this;
  std::erase_if(rest.tables_, [&](const Tensor& table) { return (axes_of(table) & axes).any(); });
  for (size_t axis = 0; axis < shape().size(); ++axis) {
    if (axes[axis]) rest.strided_.strides[axis] = 0;
  }
  return rest;
}

View View::transposed(const std::vector<int>& permutation) const {
  View result = *this;
  for (size_t axis = 0; axis < permutation.size(); ++axis) {
    result.strided_.shape[axis] = shape()[permutation[axis]];
    result.strided_.strides[axis] = strided_.strides[permutation[axis]];
  }
  for (Tensor& table : result.tables_) table = dunnock::transposed(table, permutation);
  return result;
}

template <typename Index>
View View::selected(int axis, int64_t count, Index index) const {
  const Axes axes = coupled_with(Axes().set(axis));
  View result = without(axes);
  result.strided_.shape[axis] = count;
  result.add_table(select_entries(positions(axes), axis, count, index));
  return result;
}

View View::sliced(const Slice& slice) const {
  if (strided_.strides[slice.axis] == 0)
    return selected(slice.axis, slice.count,
                    [&](int64_t i) { return slice.start + i * slice.step; });
  View result = *this;
  int64_t& stride = result.strided_.strides[slice.axis];
  result.strided_.offset += slice.start * stride;
  result.strided_.shape[slice.axis] = slice.count;
  stride = slice.count > 1 ? stride * slice.step : 0;
  return result;
}

View View::gathered(int axis, const std::vector<int64_t>& indices) const {
  return selected(axis, std::ssize(indices), [&](int64_t i) { return indices[i]; });
}

std::optional<View> View::reshaped(const Shape& new_shape) const {
  View result = without(Axes().set());
  result.strided_ = {new_shape, std::vector<int64_t>(new_shape.size()), origin()};
  Axes with_tables;
  int64_t largest_table = 0;
  for (const Tensor& table : tables_) {
    with_tables |= axes_of(table);
    largest_table = std::max(largest_table, table.size());
  }

  const std::vector<Segment> segments = segments_between(shape(), new_shape);
  Axes done;
  for (Segment group : segments) {
    if ((group.from & done).any()) continue;
    if (auto stride = joint_stride(strided_, group.from);
        stride && (group.from & with_tables).none()) {
      for (size_t axis = new_shape.size(); axis-- > 0;) {
        if (group.to[axis])
          result.strided_.strides[axis] = std::exchange(*stride, *stride * new_shape[axis]);
      }
      continue;
    }
    for (Axes before; before != group.from;) {
      before = group.from;
      for (const Segment& other : segments) {
        if ((other.from & coupled_with(before)).any())
          group = {group.from | other.from, group.to | other.to};
      }
    }
    const Shape part = only_on(group.to, new_shape);
    const int64_t most = part.back() > 1 ? kMostLastAxisEntries : kMostTableEntries;
    if (element_count(part) > std::max(most, largest_table)) return std::nullopt;
    Tensor table = positions(group.from);
    table.reshape(part);
    result.add_table(std::move(table));
    done |= group.from;
  }
  return result;
}

std::optional<View> View::joined(std::span<const View> parts, int axis) {
  const Axes along = Axes().set(axis);
  View result = parts[0].without(along);
  result.sources_.clear();
  result.strided_.offset = 0;
  std::vector<int64_t> line;
  for (const View& part : parts) {
    const View rest = part.without(along);
    if (part.coupled_with(along) != along || rest.tables_ != result.tables_ ||
        rest.strided_.strides != result.strided_.strides ||
        std::ssize(line) + part.shape()[axis] > kMostTableEntries)
      return std::nullopt;
    const int64_t start = std::ssize(result.sources_) * kSourceSpacing + part.origin();
    const Tensor positions = part.positions(along);
    for (const int64_t position : positions.values<int64_t>()) line.push_back(start + position);
    result.sources_.insert(result.sources_.end(), part.sources_.begin(), part.sources_.end());
    // Joining a view to itself again and again doubles them.
    if (std::ssize(result.sources_) > kMostLastAxisEntries) return std::nullopt;
  }
  result.strided_.shape[axis] = std::ssize(line);
  result.add_table({only_on(along, result.shape()), line});
  return result;
}

std::optional<Stored> View::as_stored() const {
  if (sources_.size() > 1 || origin() != 0) return std::nullopt;
  const Stored& source = sources_[0];
  const int64_t channels = shape().empty() ? 1 : shape().back();
  const int64_t pixels = element_count(shape()) / channels;
  const int64_t bytes = source.element_bytes;
  const Stored plain{source.buffer, pixels, channels, bytes, channels, pixels * channels * bytes};
  const Stored planar{source.buffer, pixels, channels, bytes, 1, pixels * bytes};
  for (const Stored& candidate : {source, plain, planar}) {
    if (candidate.pixels != pixels || candidate.channels != channels) continue;
    const View whole(candidate, shape());
    if (whole.strided_.strides == strided_.strides && whole.tables_ == tables_) return candidate;
  }
  return std::nullopt;
}

}  // namespace dunnock::cpu
