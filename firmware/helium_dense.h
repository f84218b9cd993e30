// Helium's inner loop for convolutions and dense layers.
#pragma once

#include "helium_common.h"
#include "layer.h"

namespace dunnock {
namespace firmware {
namespace helium {

/// kPixels, 1 or 2, are computed at once. Layers of one shape share their code.
template <int32_t Pixels, int32_t Depth, int32_t Channels, int32_t ZeroPoint, bool SharesMultiplier,
          bool IsAsymmetric>
struct DenseShape {
  enum : int32_t {
    kIsPair = Pixels == 2,
    kDepth = Depth,
    kChannels = Channels,
    kAddend = addend_for(ZeroPoint),
    kSharesMultiplier = SharesMultiplier,
    kIsAsymmetric = IsAsymmetric,
    kFirst = first_vector_in(Depth),
    /// The first vectors of a pixel stay in q4 to q7. The others are loaded again for each quad.
    kHeld = vectors_in(Depth) < 4 / Pixels ? vectors_in(Depth) : 4 / Pixels,
    kStreamed = vectors_in(Depth) - kHeld,
    /// From where a tile leaves the pointers to the next tile.
    kInputSkip = (Pixels - 1) * Depth + kStreamed * kVectorBytes,
    kOutputSkip = Pixels * Channels - (Channels + kQuad - 1) / kQuad * kQuad,
  };
};

/// All channels of the pixels in [input, end), which are a whole number of tiles, at least one.
///
/// For each quad, `packed` holds
///   int32 bias[4]; for each vector, int8 weights[4][its length]; int8 shift[4]; int32
///   multiplier[4]
/// but a shared multiplier stands once, before all else. A short vector of weights is loaded with
/// whatever follows it, and meets zeros there. Weights with zero points have int16 -zero_point[4]
/// before the shifts, which is multiplied by the total of a pixel's codes.
///
/// The sums fill the eight even registers, which are all that VMLADAV can add to.
/// r1: packed. r3, r5: the pixels. r7: output. r9: the addend. r11: channels left.
/// On the stack: the start of packed, the end, and the pixels' totals.
template <class S>
DUNNOCK_ASSEMBLY void dot_pixels(const int8_t* /*input*/, const void* /*packed*/,
                                 int8_t* /*output*/, const int8_t* /*end*/) {
  asm volatile(DUNNOCK_HELIUM_BEGIN R"(
    .macro each_held op
      \op %c[first], q4, q6
      .if %c[held] > 1
        \op 16, q5, q7
      .endif
      .if %c[held] > 2
        \op 16, q6, unused
      .endif
      .if %c[held] > 3
        \op 16, q7, unused
      .endif
    .endm
    .macro predicate_each_pixel
      .if %c[pair]
        vpstt
      .else
        vpst
      .endif
    .endm
    .macro load step, a, b, when
      vldrb\when\().u8 \a, [r3], #\step
      .if %c[pair]
        vldrb\when\().u8 \b, [r5], #\step
      .endif
    .endm
    .macro hold length, a, b
      .if \length == 16
        load 16, \a, \b
      .else
        movs r0, #\length
        vctp.8 r0
        predicate_each_pixel
        load \length, \a, \b, t
      .endif
    .endm
    .macro channel length, a, b, sum_a, sum_b
      vldrb.u8 q2, [r1], #\length
      vmladava.s8 \sum_a, \a, q2
      .if %c[pair]
        vmladava.s8 \sum_b, \b, q2
      .endif
    .endm
    .macro quad length, a, b
      channel \length, \a, \b, r0, r8
      channel \length, \a, \b, r2, r10
      channel \length, \a, \b, r4, r12
      channel \length, \a, \b, r6, lr
    .endm
    .macro stream count, step
      .rept \count
        load \step, q0, q1
        quad 16, q0, q1
      .endr
    .endm
    .macro total length, a, b
      vaddva.s8 r0, \a
      .if %c[pair]
        vaddva.s8 r2, \b
      .endif
    .endm
    .macro step_back
      move sub, r3, r3, %c[streamed]*16
      .if %c[pair]
        move sub, r5, r5, %c[streamed]*16
      .endif
    .endm
    .macro store when
      .if %c[pair] && %c[channels] < 128
        vstrb\when\().32 q1, [r7, #%c[channels]]
      .elseif %c[pair]
        vstrb\when\().32 q1, [r0]
      .endif
      vstrb\when\().32 q0, [r7], #4
    .endm

    push {r4-r11, lr}
    vpush {d8-d15}
    .if %c[shares_multiplier]
      ldr r4, [r1], #4
      vdup.32 q3, r4
    .endif
    strd r1, r3, [sp, #-16]!
    mov r3, r0
    mov r7, r2
    ldr r9, =%c[addend]

1:  @ A tile.
    .if %c[pair]
      move add, r5, r3, %c[depth]
    .endif
    each_held hold
    .if %c[asymmetric]
      movs r0, #0
      movs r2, #0
      each_held total
      .if %c[streamed]
        movw lr, #%c[streamed]
4:      load 16, q0, q1
        total 16, q0, q1
        le lr, 4b
        step_back
      .endif
      strd r0, r2, [sp, #8]
    .endif
    ldr r11, =%c[channels]

2:  @ A quad.
    .if %c[pair]
      ldm r1, {r8, r10, r12, lr}
    .endif
    ldm r1!, {r0, r2, r4, r6}
    each_held quad
    .if %c[streamed] > 8
      .if %c[streamed] >= 16
        movw r9, #%c[streamed] / 8
3:      stream 8, 16
        subs r9, #1
        bne 3b
        ldr r9, =%c[addend]
        stream %c[streamed]&7, 16
      .else
        stream %c[streamed], 16
      .endif
      step_back
    .elseif %c[streamed] > 0
      @ The last load steps back to the first.
      stream %c[streamed]-1, 16
      stream 1, 16-%c[streamed]*16
    .endif

    vmov q0[2], q0[0], r0, r4
    vmov q0[3], q0[1], r2, r6
    .if %c[pair]
      vmov q1[2], q1[0], r8, r12
      vmov q1[3], q1[1], r10, lr
    .endif
    .if %c[asymmetric]
      vldrh.s32 q2, [r1], #8
      ldrd r0, r2, [sp, #8]
      vmla.s32 q0, q2, r0
      vmla.s32 q1, q2, r2
    .endif
    vldrb.s32 q2, [r1], #4
    vqshl.s32 q0, q0, q2
    .if %c[shares_multiplier] == 0
      vldrw.u32 q3, [r1], #16
    .endif
    vqdmlash.s32 q0, q3, r9
    .if %c[pair]
      vqshl.s32 q1, q1, q2
      vqdmlash.s32 q1, q3, r9
      vsri.32 q1, q0, #16
      vqrshrnb.s16 q0, q1, #6
      vshr.s32 q1, q0, #16
      .if %c[channels] >= 128
        move add, r0, r7, %c[channels]
      .endif
    .else
      vshr.s32 q0, q0, #16
      vqrshrnb.s16 q0, q0, #6
    .endif
    .if %c[channels] & 3
      vctp.32 r11
      predicate_each_pixel
      store t
    .else
      store
    .endif
    subs r11, #4
    bgt 2b

    .if %c[output_skip] > 0
      move add, r7, r7, %c[output_skip]
    .elseif %c[output_skip] < 0
      subs r7, #0 - %c[output_skip]
    .endif
    move add, r3, r3, %c[input_skip]
    ldrd r1, r0, [sp]
    cmp r3, r0
    bne 1b
    add sp, #16
    vpop {d8-d15}
    pop {r4-r11, pc}
    )" DUNNOCK_HELIUM_END("each_held, predicate_each_pixel, load, hold, channel, quad, stream, "
                          "total, step_back, store")
               :
               : [pair] "n"(S::kIsPair), [depth] "n"(S::kDepth), [channels] "n"(S::kChannels),
                 [addend] "n"(S::kAddend), [shares_multiplier] "n"(S::kSharesMultiplier),
                 [asymmetric] "n"(S::kIsAsymmetric), [first] "n"(S::kFirst), [held] "n"(S::kHeld),
                 [streamed] "n"(S::kStreamed), [input_skip] "n"(S::kInputSkip),
                 [output_skip] "n"(S::kOutputSkip));
}

}  // namespace helium
}  // namespace firmware
}  // namespace dunnock
