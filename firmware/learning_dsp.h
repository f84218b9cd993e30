// The inner loops of learning_portable.h for the DSP extension, which the Cortex-M55 has too.
#pragma once

#include "dsp_loops.h"
#include "learning_portable.h"

// clang-format off

// Four weights times four elements of each lane, whose sums are r4 to r7.
#define DUNNOCK_LANES_STEP                                                                  \
  "ldr lr, [r1], #4\n"                                                                      \
  "sxtb16 r12, lr\n"                                                                        \
  "sxtb16 lr, lr, ror #8\n"                                                                 \
  "ldm r0!, {r2, r3, r10, r11}\n"                                                           \
  "smlad r4, r2, r12, r4\n smlad r5, r10, r12, r5\n"                                        \
  "smlad r4, r3, lr, r4\n smlad r5, r11, lr, r5\n"                                          \
  "ldm r0!, {r2, r3, r10, r11}\n"                                                           \
  "smlad r6, r2, r12, r6\n smlad r7, r10, r12, r7\n"                                        \
  "smlad r6, r3, lr, r6\n smlad r7, r11, lr, r7\n"

namespace dunnock {
namespace firmware {

struct DspLearning {
  static DUNNOCK_INLINE void widen(const int8_t* codes, int32_t zero_point, int32_t steps,
                                   int16_t* lane) {
    uint32_t even;
    uint32_t odd;
    __asm__ volatile(
        "1: ldr %[odd], [%[codes]], #4\n"
        "sxtab16 %[even], %[offsets], %[odd]\n"
        "sxtab16 %[odd], %[offsets], %[odd], ror #8\n"
        "strd %[even], %[odd], [%[lane]], #32\n"
        "subs %[steps], #1\n"
        "bne 1b"
        : [even] "=&r"(even), [odd] "=&r"(odd), [codes] "+&r"(codes), [lane] "+&r"(lane),
          [steps] "+&r"(steps)
        : [offsets] "r"(offsets_for(zero_point))
        : "cc", "memory");
  }

  /// The loop has two steps, and is entered in its middle for an odd count.
  template <bool kAdds>
  static DUNNOCK_ASSEMBLY void multiply(const int16_t* /*patches*/, const int8_t* /*weights*/,
                                        int32_t* /*sums*/, int32_t /*steps*/,
                                        int32_t /*sum_stride*/, const int8_t* /*weights_end*/) {
    __asm__ volatile(
        "adds r3, #1\n"
        "push {r0, r3-r11, lr}\n"
        "mov r8, r2\n"
        "1: ldrd r0, r9, [sp]\n"
        ".if %c[adds]\n"
        "  ldm r8, {r4-r7}\n"
        ".else\n"
        "  movs r4, #0\n movs r5, #0\n movs r6, #0\n movs r7, #0\n"
        ".endif\n"
        "lsrs r9, r9, #1\n"
        "bcc 3f\n"
        "2:\n" DUNNOCK_LANES_STEP
        "3:\n" DUNNOCK_LANES_STEP
        "subs r9, #1\n"
        "bne 2b\n"
        "stm r8, {r4-r7}\n"
        "ldrd r2, r3, [sp, #44]\n"
        "add r8, r8, r2, lsl #2\n"
        "cmp r1, r3\n"
        "bne 1b\n"
        "pop {r0, r3-r11, pc}\n"
        :
        : [adds] "n"(kAdds ? 1 : 0));
  }

  static DUNNOCK_INLINE void add_tap(int32_t* sums, const int8_t* codes, const int8_t* weights,
                                     int32_t channels, int32_t zero_point) {
    add_products<true>(sums, codes, weights, channels, offsets_for(zero_point));
  }

  static DUNNOCK_INLINE void add_tap(int32_t* sums, const int16_t* gradient, const int8_t* weights,
                                     int32_t channels) {
    add_products<false>(sums, gradient, weights, channels, 0);
  }

  static DUNNOCK_INLINE uint8_t mask_of_eight(const int8_t* codes, int32_t lowest, int32_t highest) {
    uint32_t bits = 0;
    add_four_bits(codes, 0x08040201, lowest, highest, bits);
    add_four_bits(codes + 4, 0x80402010, lowest, highest, bits);
    return static_cast<uint8_t>(bits);
  }

  static DUNNOCK_INLINE int16_t narrow(Narrowing& narrowing, int32_t sum, int16_t gain) {
    __asm__("smulwb %0, %0, %1" : "+r"(sum) : "r"(int32_t{gain}));
    narrowing.peak |= magnitude_bits(sum);
    sum = (sum + (1 << (narrowing.shift - 1))) >> narrowing.shift;
    __asm__("ssat %0, #16, %0" : "+r"(sum));
    return static_cast<int16_t>(sum);
  }

  static DUNNOCK_INLINE int8_t saturate(int32_t code) {
    __asm__("ssat %0, #8, %0" : "+r"(code));
    return static_cast<int8_t>(code);
  }

 private:
  /// `values` has in each byte the bit of that code.
  static DUNNOCK_INLINE void add_four_bits(const int8_t* codes, uint32_t values, int32_t lowest,
                                           int32_t highest, uint32_t& bits) {
    uint32_t word;
    __builtin_memcpy(&word, codes, 4);
    uint32_t passed;
    __asm__(
        "ssub8 %[passed], %[lowest], %[word]\n"
        "sel %[passed], %[zero], %[values]\n"
        "ssub8 %[word], %[word], %[highest]\n"
        "sel %[passed], %[zero], %[passed]\n"
        "usada8 %[bits], %[passed], %[zero], %[bits]"
        : [passed] "=&r"(passed), [word] "+&r"(word), [bits] "+r"(bits)
        : [values] "r"(values), [zero] "r"(0),
          [lowest] "r"(static_cast<uint8_t>(lowest) * 0x01010101U),
          [highest] "r"(static_cast<uint8_t>(highest) * 0x01010101U)
        : "cc");
  }

  static constexpr uint32_t offsets_for(int32_t zero_point) {
    return static_cast<uint16_t>(-zero_point) * 0x00010001U;
  }

  template <bool kTakesCodes>
  static DUNNOCK_ASSEMBLY void add_products(int32_t* /*sums*/, const void* /*values*/,
                                            const int8_t* /*weights*/, int32_t /*channels*/,
                                            uint32_t /*offsets*/) {
    __asm__ volatile(
        "push {r4-r10, lr}\n"
        ".if %c[codes]\n ldr r10, [sp, #32]\n .endif\n"
        "1: ldr lr, [r2], #4\n"
        "sxtb16 r12, lr\n"
        "sxtb16 lr, lr, ror #8\n"
        "ldm r0, {r4-r7}\n"
        ".if %c[codes]\n"
        "  ldr r9, [r1], #4\n"
        "  sxtab16 r8, r10, r9\n"
        "  sxtab16 r9, r10, r9, ror #8\n"
        "  smlabb r5, r9, lr, r5\n smlatt r6, r8, r12, r6\n"
        ".else\n"
        "  ldr r8, [r1], #4\n"
        "  ldr r9, [r1], #4\n"
        "  smlatb r5, r8, lr, r5\n smlabt r6, r9, r12, r6\n"
        ".endif\n"
        "smlabb r4, r8, r12, r4\n smlatt r7, r9, lr, r7\n"
        "stm r0!, {r4-r7}\n"
        "subs r3, #4\n"
        "bgt 1b\n"
        "pop {r4-r10, pc}\n"
        :
        : [codes] "n"(kTakesCodes ? 1 : 0));
  }
};

}  // namespace firmware
}  // namespace dunnock

// clang-format on
