#include "cpu/copies.h"

#include <algorithm>
#include <cstring>

namespace dunnock::cpu {
namespace {

/// Runs of kBytes to 2 * kBytes, as one move or two that overlap. A call would cost more.
template <int kBytes>
void copy_short_runs(Copy copy, const std::byte* from, std::byte* to) {
  for (const int64_t start : {int64_t{0}, copy.bytes - kBytes}) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < copy.count; ++i) {
      std::memcpy(to + start + i * copy.to_stride, from + start + i * copy.from_stride, kBytes);
    }
    if (copy.bytes == kBytes) return;
  }
}

/// Half of a channel shuffle. With the strides known, the compiler vectorizes it.
void copy_every_other_byte(int64_t count, const std::byte* __restrict from,
                           std::byte* __restrict to) {
  for (int64_t i = 0; i < count; ++i) to[i] = from[2 * i];
}

template <int kBytes = 64>
void run_copy(const Copy& copy, const std::byte* from, std::byte* to) {
  if (copy.bytes >= kBytes) return copy_short_runs<kBytes>(copy, from, to);
  if constexpr (kBytes > 1) run_copy<kBytes / 2>(copy, from, to);
}

void add_copy(Copy copy, Copies& copies) {
  if (copy.from_stride == copy.bytes && copy.to_stride == copy.bytes) {
    copy.bytes *= std::exchange(copy.count, 1);
  }
  if (copy.bytes == 0 || copy.count == 0) return;
  Copy* last = copies.empty() ? nullptr : &copies.back();
  if (last != nullptr && last->count == 1 && copy.count == 1 &&
      last->from + last->bytes == copy.from && last->to + last->bytes == copy.to) {
    last->bytes += copy.bytes;
    return;
  }
  copies.push_back(copy);
}

}  // namespace

void run_copies(const Copies& copies, const std::byte* from, std::byte* to) {
  for (const Copy& copy : copies) {
    if (copy.bytes == 1 && copy.to_stride == 1 && copy.from_stride == 2) {
      copy_every_other_byte(copy.count, from + copy.from, to + copy.to);
      continue;
    }
    if (copy.bytes < 128) {
      run_copy(copy, from + copy.from, to + copy.to);
      continue;
    }
    for (int64_t i = 0; i < copy.count; ++i) {
      std::memcpy(to + copy.to + i * copy.to_stride, from + copy.from + i * copy.from_stride,
                  copy.bytes);
    }
  }
}

void copy_channels(const Stored& from, int64_t from_channel, const Stored& to, int64_t to_channel,
                   int64_t count, Copies& copies) {
  while (count > 0) {
    const int64_t run = std::min({count, from.block_channels - from_channel % from.block_channels,
                                  to.block_channels - to_channel % to.block_channels});
    add_copy({from.offset(0, from_channel), to.offset(0, to_channel), run * from.element_bytes,
              from.pixels, from.pixel_bytes(), to.pixel_bytes()},
             copies);
    from_channel += run;
    to_channel += run;
    count -= run;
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
