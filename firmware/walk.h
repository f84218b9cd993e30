// Nested loops over an output and two inputs, each with strides of its own. Moving data,
// broadcasting and reducing are all such walks, and differ in what stands at the end.
#pragma once

#include "finish.h"

namespace dunnock {
namespace firmware {

/// It hides the result from GCC, which would derive one pointer from another, at twice the cost.
template <int32_t kStride, typename T>
DUNNOCK_INLINE void advance(T*& pointer) {
  if (kStride == 0) return;
  pointer += kStride;
  __asm__("" : "+r"(pointer));
}

template <int32_t kSize, int32_t kOutputStride, int32_t kLeftStride, int32_t kRightStride,
          class Inner>
struct Axis {
  template <typename T, typename Left, typename Right>
  static DUNNOCK_INLINE void walk(T* output, const Left* left, const Right* right) {
    DUNNOCK_KEEP_LOOP
    for (int32_t count = kSize; count > 0; --count) {
      Inner::walk(output, left, right);
      advance<kOutputStride>(output);
      advance<kLeftStride>(left);
      advance<kRightStride>(right);
    }
  }
};

/// An axis that the left input follows in the order of L::indices().
template <class L, int32_t kSize, int32_t kOutputStride, int32_t kLeftStride, class Inner>
struct PickedAxis {
  template <typename T, typename Left, typename Right>
  static DUNNOCK_INLINE void walk(T* output, const Left* left, const Right* right) {
    DUNNOCK_KEEP_LOOP
    for (int32_t i = 0; i < kSize; ++i) {
      Inner::walk(output + i * kOutputStride, left + L::indices()[i] * kLeftStride, right);
    }
  }
};

template <class L>
DUNNOCK_INLINE void walk(Rows rows) {
  DUNNOCK_KEEP_LOOP
  for (int32_t y = rows.first; y < rows.end; ++y) {
    L::Loops::walk(L::Output::row(y), L::Left::row(y), L::Right::row(y));
  }
}

/// The end of a walk with one input.
template <class L>
struct Mapped {
  template <typename T, typename Left, typename Right>
  static DUNNOCK_INLINE void walk(T* output, const Left* left, const Right*) {
    *output = L::Finish::apply(0, *left);
  }
};

/// Ends of walks that take kCount elements at once: as they are, or one over and over.
template <class L, int32_t kCount>
struct Copied {
  template <typename T>
  static DUNNOCK_INLINE void walk(T* output, const T* left, const T*) {
    L::Core::template copy<kCount>(left, output);
  }
};

template <class L, int32_t kCount>
struct Filled {
  template <typename T>
  static DUNNOCK_INLINE void walk(T* output, const T* left, const T*) {
    L::Core::template fill<kCount>(*left, output);
  }
};

/// The end of a walk with two inputs.
template <class Function>
struct Paired {
  template <typename T, typename Left, typename Right>
  static DUNNOCK_INLINE void walk(T* output, const Left* left, const Right* right) {
    *output = Function::of(*left, *right);
  }
};

}  // namespace firmware
}  // namespace dunnock
