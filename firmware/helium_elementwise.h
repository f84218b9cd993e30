// Helium's loops over plain runs of codes. The loop instructions mask the last vector themselves.
#pragma once

#include "helium_common.h"
#include "layer.h"

namespace dunnock {
namespace firmware {
namespace helium {

/// A run of a few vectors is unrolled, and its last vector overlaps the one before.
template <int32_t kCount>
DUNNOCK_INLINE void copy(const int8_t* from, int8_t* to) {
  if (kCount == 1 || kCount == 2 || kCount == 4) {
    __builtin_memcpy(to, from, kCount);
  } else if (kCount < kVectorBytes) {
    asm volatile("vctp.8 %[count]\n vpstt\n vldrbt.u8 q0, [%[from]]\n vstrbt.8 q0, [%[to]]"
                 :
                 : [from] "r"(from), [to] "r"(to), [count] "r"(kCount)
                 : "q0", "memory");
  } else if (kCount > 16 * kVectorBytes) {
    asm volatile(R"(
      dlstp.8 lr, %[count]
1:    vldrb.u8 q0, [%[from]], #16
      vstrb.8 q0, [%[to]], #16
      letp lr, 1b)"
                 : [from] "+&r"(from), [to] "+&r"(to)
                 : [count] "r"(kCount)
                 : "q0", "lr", "memory");
  } else {
    asm volatile(R"(
    .rept %c[count] / 16
      vldrb.u8 q0, [%[from]], #16
      vstrb.8 q0, [%[to]], #16
    .endr
    .if %c[count] & 15
      vldrb.u8 q0, [%[from], #(%c[count] & 15) - 16]
      vstrb.8 q0, [%[to], #(%c[count] & 15) - 16]
    .endif)"
                 : [from] "+r"(from), [to] "+r"(to)
                 : [count] "n"(kCount)
                 : "q0", "memory");
  }
}

DUNNOCK_INLINE void fill(int32_t value, void* to, int32_t count) {
  asm volatile(R"(
    vdup.8 q0, %[value]
    wlstp.8 lr, %[count], 2f
1:  vstrb.8 q0, [%[to]], #16
    letp lr, 1b
2:)"
               : [to] "+&r"(to)
               : [value] "r"(value), [count] "r"(count)
               : "q0", "lr", "memory");
}

/// At least one code.
DUNNOCK_INLINE void keep_greater(const int8_t* from, int8_t* to, int32_t count) {
  asm volatile(R"(
    dlstp.8 lr, %[count]
1:  vldrb.u8 q0, [%[from]], #16
    vldrb.u8 q1, [%[to]]
    vmax.s8 q0, q0, q1
    vstrb.8 q0, [%[to]], #16
    letp lr, 1b)"
               : [from] "+&r"(from), [to] "+&r"(to)
               : [count] "r"(count)
               : "q0", "q1", "lr", "memory");
}

DUNNOCK_INLINE void clamp(int8_t* codes, int32_t count, int32_t lowest, int32_t highest) {
  asm volatile(R"(
    vdup.8 q1, %[lowest]
    vdup.8 q2, %[highest]
    wlstp.8 lr, %[count], 2f
1:  vldrb.u8 q0, [%[codes]]
    vmax.s8 q0, q0, q1
    vmin.s8 q0, q0, q2
    vstrb.8 q0, [%[codes]], #16
    letp lr, 1b
2:)"
               : [codes] "+&r"(codes)
               : [count] "r"(count), [lowest] "r"(lowest), [highest] "r"(highest)
               : "q0", "q1", "q2", "lr", "memory");
}

/// Blend::code of rescale.h, saturated.
template <int32_t kShift>
DUNNOCK_INLINE void blend(const int8_t* a, const int8_t* b, int8_t* output, int32_t count,
                          int32_t left, int32_t right, int32_t offset) {
  asm volatile(R"(
    vdup.32 q2, %[left]
    wlstp.32 lr, %[count], 2f
1:  vldrb.s32 q0, [%[a]], #4
    vmlas.s32 q0, q2, %[offset]
    vldrb.s32 q1, [%[b]], #4
    vmla.s32 q0, q1, %[right]
    .if %c[shift] > 0
      vshr.s32 q0, q0, #%c[shift]
    .endif
    .if %c[shift] < 16
      vqmovnb.s32 q0, q0
    .endif
    vqmovnb.s16 q0, q0
    vstrb.32 q0, [%[output]], #4
    letp lr, 1b
2:)"
               : [a] "+&l"(a), [b] "+&l"(b), [output] "+&l"(output)
               : [count] "r"(count), [left] "r"(left), [right] "r"(right), [offset] "r"(offset),
                 [shift] "n"(kShift)
               : "q0", "q1", "q2", "lr", "memory");
}

/// Adds the first four of `channels` channels, or all if they are fewer, of each pixel to `sums`.
/// It loads four in any case, for which the arena has spare bytes.
DUNNOCK_INLINE void sum_quad(const int8_t* input, int32_t channels, int32_t step, int32_t pixels,
                             int32_t* sums) {
  asm volatile(R"(
    vctp.32 %[channels]
    vpst
    vldrwt.u32 q0, [%[sums]]
    wls lr, %[pixels], 2f
1:  vldrb.s32 q1, [%[input]]
    add %[input], %[step]
    vadd.i32 q0, q0, q1
    le lr, 1b
2:  vpst
    vstrwt.32 q0, [%[sums]])"
               : [input] "+&l"(input)
               : [channels] "r"(channels), [step] "r"(step), [pixels] "r"(pixels), [sums] "r"(sums)
               : "q0", "q1", "lr", "memory");
}

}  // namespace helium
}  // namespace firmware
}  // namespace dunnock
