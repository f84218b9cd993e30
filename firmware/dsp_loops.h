// The innermost loops for the DSP extension of Cortex-M4 and M7, whose SMLAD multiplies two pairs
// of 16-bit numbers. They use all 14 registers, which no compiler manages, so they are whole
// functions in assembly, and the same in every build. The assembler unrolls them.
//
// A tile is up to six pixels, one output channel at a time. Its sums are r4 to r9. A channel's
// constants are one run of words: the bias, the int8 weights, the multiplier.
#pragma once

#include "layer.h"

#if !defined(__ARM_FEATURE_DSP)
#error "This export needs the DSP extension: build with -mcpu=cortex-m4 or cortex-m7."
#endif

// clang-format off

// Widens two weights, and takes off the zero point that those of older uint8 models have.
#define DUNNOCK_WIDEN(to, from, rotation, spare)                                            \
  ".if %c[offsets]\n"                                                                       \
  "  mov " spare ", #%c[offsets]\n"                                                         \
  "  sxtab16 " to ", " spare ", " from rotation "\n"                                        \
  ".else\n"                                                                                 \
  "  sxtb16 " to ", " from rotation "\n"                                                    \
  ".endif\n"

// r0 and r1 walk the inputs and the constants. The rest waits on the stack, where the shifts are
// kept as their distance from the output, so that one pointer serves both.
#define DUNNOCK_BEGIN_TILE                                                                  \
  "push {r4-r11, lr}\n"                                                                     \
  "ldrd r4, r5, [sp, #36]\n"                                                                \
  "ldrd r6, r7, [sp, #44]\n"                                                                \
  "subs r4, r4, r2\n"                                                                       \
  "adds r6, r6, r2\n"                                                                       \
  "push {r0, r2-r7}\n"                                                                      \
  "1: ldr r9, [r1], #4\n"

// Rescale::steps, with the half and the zero point added by SMMLA. Then on to the next channel.
#define DUNNOCK_END_TILE                                                                    \
  "ldm sp, {r0, r2, r3, r10, r11, r12}\n"                                                   \
  "ldrsb r10, [r2, r10]\n"                                                                  \
  ".if %c[shifts_left]\n"                                                                   \
  "  rsb lr, r10, #0\n"                                                                     \
  "  usat lr, #5, lr\n"                                                                     \
  "  add r10, lr\n"                                                                         \
  "  .irp sum, 4, 5, 6, 7, 8, 9\n .if \\sum - 4 < %c[pixels]\n"                             \
  "    lsl r\\sum, r\\sum, lr\n"                                                            \
  "  .endif\n .endr\n"                                                                      \
  ".endif\n"                                                                                \
  "ldr lr, [r1], #4\n"                                                                      \
  "lsl r11, r11, r10\n"                                                                     \
  ".irp sum, 4, 5, 6, 7, 8, 9\n .if \\sum - 4 < %c[pixels]\n"                               \
  "  smmla r\\sum, r\\sum, lr, r11\n"                                                       \
  ".endif\n .endr\n"                                                                        \
  ".irp sum, 4, 5, 6, 7, 8, 9\n .if \\sum - 4 < %c[pixels]\n"                               \
  "  asrs r\\sum, r\\sum, r10\n"                                                            \
  "  ssat r\\sum, #8, r\\sum, asr #1\n"                                                     \
  ".endif\n .endr\n"                                                                        \
  "strb r4, [r2]\n"                                                                         \
  ".if %c[pixels] > 1\n strb r5, [r2, r3]\n .endif\n"                                       \
  ".if %c[pixels] > 2\n strb r6, [r2, r3, lsl #1]\n .endif\n"                               \
  ".if %c[pixels] > 3\n adds r4, r2, r3\n strb r7, [r4, r3, lsl #1]\n .endif\n"             \
  ".if %c[pixels] > 4\n strb r8, [r2, r3, lsl #2]\n .endif\n"                               \
  ".if %c[pixels] > 5\n strb r9, [r4, r3, lsl #2]\n .endif\n"                               \
  "adds r2, #1\n"                                                                           \
  ".if %c[advance]\n adds r0, #%c[advance]\n .endif\n"                                      \
  "strd r0, r2, [sp]\n"                                                                     \
  "cmp r2, r12\n"                                                                           \
  "bne 1b\n"                                                                                \
  "add sp, #28\n"                                                                           \
  "pop {r4-r11, pc}\n"

// Four weights, in r12 and lr, times four inputs of two pixels.
#define DUNNOCK_TWO_PIXELS(pixel, a, b, a_from, b_from)                                     \
  ".if %c[pixels] > " #pixel " + 1\n"                                                       \
  "  ldm r0!, {r2, r3, r10, r11}\n"                                                         \
  "  smlad " #a ", r2, r12, " #a_from "\n"                                                  \
  "  smlad " #b ", r10, r12, " #b_from "\n"                                                 \
  "  smlad " #a ", r3, lr, " #a "\n"                                                        \
  "  smlad " #b ", r11, lr, " #b "\n"                                                       \
  ".elseif %c[pixels] > " #pixel "\n"                                                       \
  "  ldrd r2, r3, [r0], #8\n"                                                               \
  "  smlad " #a ", r2, r12, " #a_from "\n"                                                  \
  "  smlad " #a ", r3, lr, " #a "\n"                                                        \
  ".endif\n"

// The arguments are what each sum is added to: itself or, in the first step, the bias.
#define DUNNOCK_STEP(from4, from5, from6, from7, from8)                                     \
  "ldr lr, [r1], #4\n"                                                                      \
  DUNNOCK_WIDEN("r12", "lr", "", "r2")                                                      \
  DUNNOCK_WIDEN("lr", "lr", ", ror #8", "r2")                                               \
  DUNNOCK_TWO_PIXELS(0, r4, r5, from4, from5)                                               \
  DUNNOCK_TWO_PIXELS(2, r6, r7, from6, from7)                                               \
  DUNNOCK_TWO_PIXELS(4, r8, r9, from8, r9)

// Four weights of each of four channels, times four inputs.
#define DUNNOCK_CHANNEL(sum, weights)                                                       \
  DUNNOCK_WIDEN("lr", #weights, "", "lr")                                                   \
  "smlad " #sum ", lr, r2, " #sum "\n"                                                      \
  DUNNOCK_WIDEN(#weights, #weights, ", ror #8", "lr")                                       \
  "smlad " #sum ", " #weights ", r12, " #sum "\n"
#define DUNNOCK_DENSE_STEP                                                                  \
  "ldm r1!, {r8-r11}\n"                                                                     \
  "ldrd r2, r12, [r0], #8\n"                                                                \
  DUNNOCK_CHANNEL(r4, r8) DUNNOCK_CHANNEL(r5, r9)                                           \
  DUNNOCK_CHANNEL(r6, r10) DUNNOCK_CHANNEL(r7, r11)

namespace dunnock {
namespace firmware {
namespace dsp {

/// In both halves of a word.
constexpr int32_t twice(int32_t half) {
  return static_cast<int32_t>(static_cast<uint16_t>(half) * 0x00010001U);
}

/// Patches hold, for each step of four inputs and each pixel, the inputs 0 and 2 and then 1 and 3
/// as 16-bit pairs. After kFirstSteps, a loop of kLoopSteps runs to their end, unless that is 0.
/// `shifts` are Rescale's less 1, none negative unless kShiftsLeft, and `rounding`
/// is twice the zero point and 1.
template <int kPixels, int kFirstSteps, int kLoopSteps, int kShiftsLeft, int kWeightZeroPoint>
DUNNOCK_ASSEMBLY void multiply_tile(const uint32_t* /*patches*/, const uint32_t* /*constants*/,
                                    int8_t* /*output*/, int32_t /*pixel_stride*/,
                                    const int8_t* /*shifts*/, int32_t /*rounding*/,
                                    int32_t /*channels*/, const uint32_t* /*patches_end*/) {
  __asm__ volatile(
      DUNNOCK_BEGIN_TILE
      DUNNOCK_STEP(r9, r9, r9, r9, r9)
      ".rept %c[first] - 1\n" DUNNOCK_STEP(r4, r5, r6, r7, r8) ".endr\n"
      ".if %c[loop]\n"
      "2:\n"
      "  .rept %c[loop]\n" DUNNOCK_STEP(r4, r5, r6, r7, r8) ".endr\n"
      "  ldr r2, [sp, #24]\n"
      "  cmp r0, r2\n"
      "  bne 2b\n"
      ".endif\n"
      DUNNOCK_END_TILE
      :
      : [pixels] "n"(kPixels), [first] "n"(kFirstSteps), [loop] "n"(kLoopSteps), [advance] "n"(0),
        [shifts_left] "n"(kShiftsLeft), [offsets] "n"(twice(-kWeightZeroPoint)));
}

/// The sums of four channels for one patch. The constants are the four biases and then, for each
/// step, a word of each channel's weights.
template <int kFirstSteps, int kLoopSteps, int kWeightZeroPoint>
DUNNOCK_ASSEMBLY void sum_four_channels(const uint32_t* /*patch*/, const uint32_t* /*constants*/,
                                        int32_t* /*sums*/, const uint32_t* /*patch_end*/) {
  __asm__ volatile(
      "push {r2, r4-r11, lr}\n"
      "ldm r1!, {r4-r7}\n"
      ".rept %c[first]\n" DUNNOCK_DENSE_STEP ".endr\n"
      ".if %c[loop]\n"
      "1:\n"
      "  .rept %c[loop]\n" DUNNOCK_DENSE_STEP ".endr\n"
      "  cmp r0, r3\n"
      "  bne 1b\n"
      ".endif\n"
      "ldr r2, [sp]\n"
      "stm r2, {r4-r7}\n"
      "pop {r2, r4-r11, pc}\n"
      :
      : [first] "n"(kFirstSteps), [loop] "n"(kLoopSteps), [offsets] "n"(twice(-kWeightZeroPoint)));
}

/// For each column, widens kChannels channels of two rows to one word a channel. If not kIsPair,
/// the upper halves are left to be multiplied by 0.
template <int kChannels, bool kIsPair>
DUNNOCK_ASSEMBLY void interleave(const int8_t* /*upper*/, const int8_t* /*lower*/,
                                 uint32_t* /*words*/, int32_t /*columns*/, int32_t /*upper_stride*/,
                                 int32_t /*lower_stride*/, int32_t /*bytes_skipped*/) {
  __asm__ volatile(
      "push {r4-r8, lr}\n"
      "add r8, sp, #24\n"
      "ldm r8, {r8, r12, lr}\n"
      "1:\n"
      ".set .Lchannel, 0\n"
      ".rept %c[channels] / 4\n"
      "  ldr r5, [r0, #.Lchannel]\n"
      "  .if %c[is_pair]\n"
      "    ldr r7, [r1, #.Lchannel]\n"
      "    pkhbt r4, r5, r7, lsl #16\n"
      "    pkhtb r6, r7, r5, asr #16\n"
      "    sxtb16 r5, r4, ror #8\n"
      "    sxtb16 r4, r4\n"
      "    sxtb16 r7, r6, ror #8\n"
      "    sxtb16 r6, r6\n"
      "  .else\n"
      "    sxtb16 r4, r5\n"
      "    sxtb16 r6, r5, ror #16\n"
      "    sxtb16 r7, r5, ror #24\n"
      "    sxtb16 r5, r5, ror #8\n"
      "  .endif\n"
      "  stm r2!, {r4-r7}\n"
      "  .set .Lchannel, .Lchannel + 4\n"
      ".endr\n"
      "add r0, r8\n"
      ".if %c[is_pair]\n add r1, r12\n .endif\n"
      "add r2, lr\n"
      "subs r3, #1\n"
      "bne 1b\n"
      "pop {r4-r8, pc}\n"
      :
      : [channels] "n"(kChannels), [is_pair] "n"(kIsPair ? 1 : 0));
}

/// The inputs are from interleave(), as [column, pair of rows, channel]. Two taps of a pair of
/// rows share a word of weights. Up to four taps of a row are in registers at once, and each input
/// is loaded once for all the pixels that those taps put it under.
template <int kPixels, int kPairs, int kChannels, int kWidth, int kStride, int kDilation,
          int kShiftsLeft, int kWeightZeroPoint>
DUNNOCK_ASSEMBLY void depthwise_tile(const uint32_t* /*inputs*/, const uint32_t* /*constants*/,
                                     int8_t* /*output*/, int32_t /*pixel_stride*/,
                                     const int8_t* /*shifts*/, int32_t /*rounding*/,
                                     int32_t /*channels*/) {
  __asm__ volatile(
      DUNNOCK_BEGIN_TILE
      ".set .Lpair, 0\n"
      ".rept %c[pairs]\n"
      "  .set .Lfirst, 0\n"
      "  .rept (%c[width] + 3) / 4\n"
      "    .set .Ltap, .Lfirst\n"
      "    .irp weights, r10, r11, r12, lr\n"
      "      .if .Ltap >= %c[width]\n"
      "      .elseif (.Lpair * %c[width] + .Ltap) & 1\n"
               DUNNOCK_WIDEN("\\weights", "r3", ", ror #8", "r2")
      "      .else\n"
      "        ldr r3, [r1], #4\n"
               DUNNOCK_WIDEN("\\weights", "r3", "", "r2")
      "      .endif\n"
      "      .set .Ltap, .Ltap + 1\n"
      "    .endr\n"
      "    .set .Lcolumn, .Lfirst * %c[dilation]\n"
      "    .rept (%c[pixels] - 1) * %c[stride] + 3 * %c[dilation] + 1\n"
      "      .set .Lis_loaded, 0\n"
      "      .irp sum, 4, 5, 6, 7, 8, 9\n"
      "        .set .Ltap, .Lfirst\n"
      "        .irp weights, r10, r11, r12, lr\n"
      "          .if (\\sum - 4 < %c[pixels]) && (.Ltap < %c[width])\n"
      "          .if (\\sum - 4) * %c[stride] + .Ltap * %c[dilation] == .Lcolumn\n"
      "            .if .Lis_loaded == 0\n"
      "              ldr r2, [r0, #(.Lcolumn * %c[pairs] + .Lpair) * %c[channels] * 4]\n"
      "              .set .Lis_loaded, 1\n"
      "            .endif\n"
      "            .if .Lpair + .Ltap\n"
      "              smlad r\\sum, r2, \\weights, r\\sum\n"
      "            .else\n"
      "              smlad r\\sum, r2, \\weights, r9\n"
      "            .endif\n"
      "          .endif\n"
      "          .endif\n"
      "          .set .Ltap, .Ltap + 1\n"
      "        .endr\n"
      "      .endr\n"
      "      .set .Lcolumn, .Lcolumn + 1\n"
      "    .endr\n"
      "    .set .Lfirst, .Lfirst + 4\n"
      "  .endr\n"
      "  .set .Lpair, .Lpair + 1\n"
      ".endr\n"
      DUNNOCK_END_TILE
      :
      : [pixels] "n"(kPixels), [pairs] "n"(kPairs), [channels] "n"(kChannels), [width] "n"(kWidth),
        [stride] "n"(kStride), [dilation] "n"(kDilation), [advance] "n"(4),
        [shifts_left] "n"(kShiftsLeft), [offsets] "n"(twice(-kWeightZeroPoint)));
}

}  // namespace dsp
}  // namespace firmware
}  // namespace dunnock

// clang-format on
