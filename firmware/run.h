// What a model's own source needs to put its layers in order.
#pragma once

#include "layer.h"

namespace dunnock {
namespace firmware {

/// kBand rows from `first`, or as many as are left of kRows.
template <int32_t kBand, int32_t kRows>
DUNNOCK_INLINE Rows band_from(int32_t first) {
  if (kBand >= kRows) return {0, kRows};
  return {first, kRows % kBand != 0 && first + kBand > kRows ? kRows : first + kBand};
}

/// One step of layers that take turns.
template <typename Index>
struct Turn {
  Index layer;
  Index row;
};

/// The user's callbacks. T is the type of the input's elements.
template <typename T>
struct Callbacks {
  void (*read_row)(void* context, int32_t row, T* pixels);
  void (*observe)(void* context, int layer, int32_t byte_offset, const void* data, int32_t bytes);
  void* context;

  template <class Tensor>
  DUNNOCK_INLINE void read(Rows rows) const {
    for (int32_t y = rows.first; y < rows.end; ++y) read_row(context, y, Tensor::row(y));
  }

  template <class Tensor, int32_t kRowBytes>
  DUNNOCK_INLINE void report(int layer, Rows rows) const {
    if (observe == nullptr) return;
    observe(context, layer, rows.first * kRowBytes, Tensor::row(rows.first),
            rows.count() * kRowBytes);
  }
};

}  // namespace firmware
}  // namespace dunnock
