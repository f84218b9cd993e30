// What every kernel is given. A kernel is a template over a struct that describes one layer, and
// a call computes some rows of that layer's output. The kernels need only C++11.
#pragma once

#include <stdint.h>

/// The kernels say what is inlined and unrolled, so that their speed and size hardly depend on
/// the compiler and its flags.
#define DUNNOCK_INLINE inline __attribute__((always_inline))
#if defined(__clang__) || __GNUC__ < 8
#define DUNNOCK_NOINLINE __attribute__((noinline))
#else
/// GCC 12 can take a strided loop for one that writes nothing, and then drops the call to it.
#define DUNNOCK_NOINLINE __attribute__((noipa))
#endif
#if defined(__clang__)
#define DUNNOCK_UNROLL _Pragma("unroll 4")
#define DUNNOCK_KEEP_LOOP _Pragma("nounroll")
#elif __GNUC__ >= 8
#define DUNNOCK_UNROLL _Pragma("GCC unroll 4")
#define DUNNOCK_KEEP_LOOP
#else
#define DUNNOCK_UNROLL
#define DUNNOCK_KEEP_LOOP
#endif

/// A function that is all assembly. GCC would put a stack canary even before such a body.
#if __GNUC__ >= 11 || defined(__clang__)
#define DUNNOCK_ASSEMBLY \
  __attribute__((naked, noinline, no_instrument_function, no_stack_protector))
#else
#define DUNNOCK_ASSEMBLY \
  __attribute__((naked, noinline, no_instrument_function, optimize("no-stack-protector")))
#endif

namespace dunnock {
namespace firmware {

/// [first, end). An image's rows count on through its batch. Any other tensor is one row.
struct Rows {
  int32_t first;
  int32_t end;

  DUNNOCK_INLINE int32_t count() const { return end - first; }
};

/// For addresses that the compiler of the model has aligned for T.
template <typename T>
DUNNOCK_INLINE T* as(void* address) {
  return static_cast<T*>(address);
}
template <typename T>
DUNNOCK_INLINE const T* as(const void* address) {
  return static_cast<const T*>(address);
}

/// A tensor in Memory::bytes(). Its rows lie kStride elements apart, in a ring of kRingRows unless
/// that is 0. The rows of one call never straddle the ring's end.
template <typename T, class Memory, int32_t kOffset, int32_t kStride, int32_t kRingRows = 0>
struct Buffer {
  using Element = T;

  static DUNNOCK_INLINE T* row(int32_t y) {
    constexpr uint32_t kDivisor = kRingRows == 0 ? 1 : kRingRows;
    if (kRingRows != 0) y = static_cast<int32_t>(static_cast<uint32_t>(y) % kDivisor);
    return as<T>(Memory::bytes() + kOffset) + y * kStride;
  }
};

/// How a window slides along one axis of kInput cells, giving kOutput.
template <int32_t Input, int32_t Output, int32_t Size = 1, int32_t Stride = 1, int32_t Pad = 0,
          int32_t Dilation = 1>
struct Slide {
  static constexpr int32_t kInput = Input;
  static constexpr int32_t kOutput = Output;
  static constexpr int32_t kSize = Size;
  static constexpr int32_t kStride = Stride;
  static constexpr int32_t kPad = Pad;
  static constexpr int32_t kDilation = Dilation;

  static constexpr int32_t position(int32_t output, int32_t tap) {
    return output * Stride + tap * Dilation - Pad;
  }
  static constexpr bool holds(int32_t position) {
    return static_cast<uint32_t>(position) < static_cast<uint32_t>(Input);
  }
  static constexpr bool is_padded() { return Pad > 0 || position(Output - 1, Size - 1) >= Input; }
};

/// The input row under row `tap` of the window of output row `y`, or null in the padding.
template <class L>
DUNNOCK_INLINE const typename L::Input::Element* input_row(int32_t y, int32_t tap) {
  using Y = typename L::Y;
  const int32_t sample = L::kBatch == 1 ? 0 : y / Y::kOutput;
  const int32_t row = Y::position(y - sample * Y::kOutput, tap);
  if (Y::is_padded() && !Y::holds(row)) return nullptr;
  return L::Input::row(sample * Y::kInput + row);
}

/// The start of the tile after the one at `start`. The last tile overlaps the one before it, which
/// is harmless because a kernel never writes where it reads.
DUNNOCK_INLINE int32_t next_tile(int32_t start, int32_t tile, int32_t count) {
  const int32_t next = start + tile;
  return next < count && next > count - tile ? count - tile : next;
}

}  // namespace firmware
}  // namespace dunnock
