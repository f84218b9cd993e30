#include "cpu/copies.h"

#include <algorithm>
#include <cstring>

namespace dunnock::cpu {
namespace {

template <typename Visit>
void for_each_copied_run(const Copy& copy, const std::byte* from, std::byte* to, Visit visit) {
  if (copy.from_offsets != nullptr) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < copy.count; ++i)
      visit(from + copy.from_offsets[i], to + i * copy.to_stride);
    return;
  }
#pragma GCC unroll 8
  for (int64_t i = 0; i < copy.count; ++i)
    visit(from + i * copy.from_stride, to + i * copy.to_stride);
}

/// Runs of kBytes to 2 * kBytes, as one move or two that overlap. A call would cost more.
template <int kBytes>
void copy_short_runs(Copy copy, const std::byte* from, std::byte* to) {
  for (const int64_t start : {int64_t{0}, copy.bytes - kBytes}) {
    for_each_copied_run(
        copy, from + start, to + start,
        [](const std::byte* run, std::byte* target) { std::memcpy(target, run, kBytes); });
    if (copy.bytes == kBytes) return;
  }
}

template <int kBytes = 64>
void run_copy(const Copy& copy, const std::byte* from, std::byte* to) {
  if (copy.bytes >= kBytes) return copy_short_runs<kBytes>(copy, from, to);
  if constexpr (kBytes > 1) run_copy<kBytes / 2>(copy, from, to);
}

}  // namespace

void add_copy(Copy copy, Copies& copies) {
  if (copy.pick != nullptr) return copies.push_back(copy);
  if (copy.from_stride == copy.bytes && copy.to_stride == copy.bytes) {
    copy.bytes *= std::exchange(copy.count, 1);
  }
  if (copy.bytes == 0 || copy.count == 0) return;
  Copy* last = copies.empty() ? nullptr : &copies.back();
  if (last != nullptr && last->pick == nullptr && last->count == 1 && copy.count == 1 &&
      last->from + last->bytes == copy.from && last->to + last->bytes == copy.to) {
    last->bytes += copy.bytes;
    return;
  }
  copies.push_back(copy);
}

void run_copies(std::span<const Copy> copies, const std::byte* from, std::byte* to) {
  for (const Copy& copy : copies) {
    if (copy.pick != nullptr) {
      copy.pick(copy, from + copy.from, to + copy.to);
    } else if (copy.bytes < 128) {
      run_copy(copy, from + copy.from, to + copy.to);
    } else {
      for_each_copied_run(
          copy, from + copy.from, to + copy.to,
          [&](const std::byte* run, std::byte* target) { std::memcpy(target, run, copy.bytes); });
    }
  }
}

void copy_views(const StridedView& from, const StridedView& to, int64_t element_bytes,
                Copies& copies) {
  StridedView outer_from = from;
  StridedView outer_to = to;
  Shape& shape = outer_from.shape;
  int64_t run = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (from.strides[axis] == run && to.strides[axis] == run) run *= std::exchange(shape[axis], 1);
  }
  // An axis that carries on where the next one ends joins it.
  for (size_t inner = shape.size(); inner-- > 0;) {
    for (size_t axis = inner; shape[inner] > 1 && axis-- > 0;) {
      if (from.strides[axis] == from.strides[inner] * shape[inner] &&
          to.strides[axis] == to.strides[inner] * shape[inner]) {
        shape[inner] *= std::exchange(shape[axis], 1);
      }
    }
  }
  // One axis goes into each copy: a long one, to keep the list short, and of those the densest.
  constexpr int64_t kLongEnough = 16;
  const auto merit = [&](size_t axis) {
    return std::pair(std::min(shape[axis], kLongEnough),
                     -std::abs(from.strides[axis]) - std::abs(to.strides[axis]));
  };
  Copy copy{.bytes = run * element_bytes};
  if (!shape.empty()) {
    size_t best = 0;
    for (size_t axis = 1; axis < shape.size(); ++axis)
      best = merit(axis) > merit(best) ? axis : best;
    copy.count = std::exchange(shape[best], 1);
    copy.from_stride = from.strides[best] * element_bytes;
    copy.to_stride = to.strides[best] * element_bytes;
  }
  outer_to.shape = shape;
  std::vector<int64_t> targets;
  outer_to.for_each([&](int64_t, int64_t position) { targets.push_back(position); });
  outer_from.for_each([&](int64_t i, int64_t position) {
    copy.from = position * element_bytes;
    copy.to = targets[i] * element_bytes;
    add_copy(copy, copies);
  });
}

}  // namespace dunnock::cpu
