// Helium's inner loops for depthwise convolutions.
//
// Helium cannot multiply and add lane by lane, but it can sum 16 products at once. So the rows
// under the window are interleaved first, 16 channels at a time, until four taps of a channel share
// a word. One gather of four words and one dot product then do up to 16 taps.
#pragma once

#include "helium_common.h"
#include "helium_elementwise.h"
#include "layer.h"

namespace dunnock {
namespace firmware {
namespace helium {

/// A row under the window. One in the padding is the same vector over and over.
struct WindowRow {
  const int8_t* codes;
  /// 1, or 0 in the padding.
  int32_t pace;
};

/// Makes the cells of `columns` columns, from the 16 channels that begin `offset` bytes into each
/// of kRows rows. The bytes of missing rows and channels are arbitrary.
template <int32_t kRows, int32_t kChannels>
DUNNOCK_ASSEMBLY void interleave(const WindowRow* /*rows*/, int32_t /*offset*/, uint8_t* /*cells*/,
                                 int32_t /*columns*/) {
  asm volatile(DUNNOCK_HELIUM_BEGIN R"(
    .macro each_row op, count
      \op q0, r4, r5
      .if \count > 1
        \op q1, r6, r7
      .endif
      .if \count > 2
        \op q2, r8, r9
      .endif
      .if \count > 3
        \op q3, r10, r11
      .endif
    .endm
    .macro start q, codes, pace
      ldrd \codes, \pace, [r0], #8
      mla \codes, \pace, r1, \codes
    .endm
    .macro fetch q, codes, pace
      .if %c[channels] < 16
        vpst
        vldrbt.u8 \q, [\codes]
      .else
        vldrb.u8 \q, [\codes]
      .endif
      mla \codes, \pace, r12, \codes
    .endm
    .macro sweep count
      each_row start, \count
      wls lr, r3, 2f
1:    each_row fetch, \count
      vst40.8 {q0, q1, q2, q3}, [r2]
      vst41.8 {q0, q1, q2, q3}, [r2]
      vst42.8 {q0, q1, q2, q3}, [r2]
      vst43.8 {q0, q1, q2, q3}, [r2]!
      .if %c[cells] > 1
        move add, r2, r2, (%c[cells]-1)*64
      .endif
      le lr, 1b
2:
    .endm

    push {r2, r4-r11, lr}
    ldr r12, =%c[channels]
    .if %c[channels] < 16
      vctp.8 r12
    .endif
    .rept %c[cells] - 1
      sweep 4
      ldr r2, [sp]
      adds r2, #64
      str r2, [sp]
    .endr
    sweep %c[last_rows]
    pop {r2, r4-r11, pc}
    )" DUNNOCK_HELIUM_END("each_row, start, fetch, sweep")
               :
               : [channels] "n"(kChannels), [cells] "n"((kRows + kCellRows - 1) / kCellRows),
                 [last_rows] "n"((kRows - 1) % kCellRows + 1));
}

/// A window covers WindowCells cells, and the next one begins StepCells further on.
template <int32_t Pixels, int32_t WindowCells, int32_t StepCells, int32_t Channels,
          int32_t ZeroPoint>
struct DepthwiseShape {
  enum : int32_t {
    kPixels = Pixels,
    kChannels = Channels,
    kAddend = addend_for(ZeroPoint),
    kFirst = first_vector_in(WindowCells * kCellRows),
    kStreamed = vectors_in(WindowCells * kCellRows) - 1,
    /// From the last vector of one window to the first of the next.
    kStep = (StepCells - (kStreamed == 0 ? 0 : WindowCells - 4)) * kCellBytes,
    /// From the last window of one quad to a step before the first of the next.
    kRewind = kQuad * kCellRows - Pixels * StepCells * kCellBytes,
    kQuadBytes = kQuad * (WindowCells * kCellRows + 9),
  };
};

/// `channels` channels, at most 16, of S::kPixels pixels. For each quad, `packed` holds
///   int8 weights[4][the first vector]; int8 shift[4]; int32 multiplier[4]; int32 bias[4];
///   for each other vector, int8 weights[4][16]
///
/// q1: the addresses of four cells. q2, q3: multipliers and shifts. q4 to q7: the first weights.
/// r1: packed. r3: channels left. r8, r7: the output of the quad and of the pixel. r9: the addend.
template <class S>
DUNNOCK_ASSEMBLY void dot_windows(const uint8_t* /*cells*/, const void* /*packed*/,
                                  int8_t* /*output*/, int32_t /*channels*/) {
  asm volatile(DUNNOCK_HELIUM_BEGIN R"(
    .macro channel address, sum, held
      vldrw.u32 q0, \address
      .ifb \held
        vldrb.u8 q2, [r5], #16
        vmladava.s8 \sum, q0, q2
      .else
        vmladava.s8 \sum, q0, \held
      .endif
    .endm
    .macro quad step, a, b, c, d
      channel "[q1, #\step]!", r0, \a
      channel "[q1, #4]", r2, \b
      channel "[q1, #8]", r4, \c
      channel "[q1, #12]", r6, \d
    .endm

    push {r4-r11, lr}
    vpush {d8-d15}
    mov r8, r2
    ldr r9, =%c[addend]
    ldr r10, =%c[rewind]
    ldr r11, =%c[step]
    movs r2, #0
    vidup.u32 q1, r2, #1
    vshl.i32 q1, q1, #6
    sub r0, r11
    vadd.i32 q1, q1, r0
    mov r12, #%c[first]

1:  @ A quad.
    vctp.8 r12
    vpstttt
    .irp held, q4, q5, q6, q7
      vldrbt.u8 \held, [r1], #%c[first]
    .endr
    vldrb.s32 q3, [r1], #4
    vldrw.u32 q2, [r1], #16
    .if %c[channels] & 3
      vctp.32 r3
    .endif
    mov r7, r8
    mov lr, #%c[pixels]

2:  @ A pixel.
    .if %c[streamed]
      mov r5, r1
      ldm r5!, {r0, r2, r4, r6}
    .else
      ldm r1, {r0, r2, r4, r6}
    .endif
    .if %c[step] > -512 && %c[step] < 512
      quad %c[step], q4, q5, q6, q7
    .else
      vadd.i32 q1, q1, r11
      quad 0, q4, q5, q6, q7
    .endif
    .if %c[streamed]
      quad %c[first]*16
      .rept %c[streamed] - 1
        quad 256
      .endr
      vldrw.u32 q2, [r1, #-16]
    .endif
    vmov q0[2], q0[0], r0, r4
    vmov q0[3], q0[1], r2, r6
    vqshl.s32 q0, q0, q3
    vqdmlash.s32 q0, q2, r9
    vshr.s32 q0, q0, #16
    vqrshrnb.s16 q0, q0, #6
    .if %c[channels] & 3
      vpst
      vstrbt.32 q0, [r7]
      move add, r7, r7, %c[channels]
    .elseif %c[channels] >= 128
      vstrb.32 q0, [r7]
      move add, r7, r7, %c[channels]
    .else
      vstrb.32 q0, [r7], #%c[channels]
    .endif
    le lr, 2b

    move add, r1, r1, (16+%c[streamed]*64)
    vadd.i32 q1, q1, r10
    adds r8, #4
    subs r3, #4
    bgt 1b
    vpop {d8-d15}
    pop {r4-r11, pc}
    )" DUNNOCK_HELIUM_END("channel, quad")
               :
               : [pixels] "n"(S::kPixels), [channels] "n"(S::kChannels), [addend] "n"(S::kAddend),
                 [first] "n"(S::kFirst), [streamed] "n"(S::kStreamed), [step] "n"(S::kStep),
                 [rewind] "n"(S::kRewind));
}

/// The rows of a layer of convolution.h, L::kTile pixels at a time. Its scratch holds one vector of
/// padding, and then the cells of one tile. Dilated columns are a wider window with zero weights.
/// If weights have a zero point, each row stands twice, and the second meets -zero_point.
template <class L>
class Depthwise {
 public:
  static DUNNOCK_INLINE void begin() {
    if (L::Y::is_padded()) fill(L::kPadding, L::Scratch::row(0), kVectorBytes);
    if (kIsOneTile) pad(Columns(0));
  }

  static DUNNOCK_INLINE void row(int32_t y) {
    WindowRow rows[unsigned{kRows}];
    DUNNOCK_UNROLL
    for (int32_t tap = 0; tap < kRows; ++tap) {
      const int8_t* codes = input_row<L>(y, L::kIsAsymmetric ? tap / 2 : tap);
      const bool is_padding = L::Y::is_padded() && codes == nullptr;
      rows[tap] = is_padding ? WindowRow{as<int8_t>(L::Scratch::row(0)), 0} : WindowRow{codes, 1};
    }
    int8_t* output = L::Output::row(y);
    if (kIsOneTile) return tile(rows, Columns(0), output);
    for (int32_t x = 0; x < X::kOutput; x = next_tile(x, L::kTile, X::kOutput)) {
      const Columns columns(x);
      pad(columns);
      tile(rows, columns, output + x * kChannels);
    }
  }

 private:
  using X = typename L::X;
  static constexpr int32_t kRows = L::Y::kSize * (L::kIsAsymmetric ? 2 : 1);
  static constexpr int32_t kChannels = L::kOutputChannels;
  static constexpr int32_t kCells = cells_in_column(kRows);
  static constexpr int32_t kColumnBytes = kCells * kCellBytes;
  static constexpr int32_t kSpan = (X::kSize - 1) * X::kDilation + 1;
  static constexpr int32_t kColumns = (L::kTile - 1) * X::kStride + kSpan;
  static constexpr bool kIsOneTile = L::kTile == X::kOutput;
  using Shape =
      DepthwiseShape<L::kTile, kSpan * kCells, X::kStride * kCells, kChannels, L::kZeroPoint>;

  /// Those under a tile. Of them, [first, end) lie in the image.
  struct Columns {
    int32_t left, first, end;

    DUNNOCK_INLINE explicit Columns(int32_t x)
        : left(x * X::kStride - X::kPad), first(within(-left)), end(within(X::kInput - left)) {}
    static DUNNOCK_INLINE int32_t within(int32_t column) {
      return column < 0 ? 0 : column > kColumns ? kColumns : column;
    }
  };

  static DUNNOCK_INLINE uint8_t* cells(int32_t column) {
    return L::Scratch::row(0) + kVectorBytes + column * kColumnBytes;
  }

  static DUNNOCK_INLINE void pad(Columns columns) {
    if (!X::is_padded()) return;
    fill(L::kPadding, cells(0), columns.first * kColumnBytes);
    fill(L::kPadding, cells(columns.end), (kColumns - columns.end) * kColumnBytes);
  }

  static DUNNOCK_INLINE void tile(const WindowRow* rows, Columns columns, int8_t* output) {
    const int32_t offset = (columns.left + columns.first) * kChannels;
    const uint8_t* packed = as<uint8_t>(L::packed());
    for (int32_t channel = 0; channel < kChannels; channel += kVectorBytes) {
      const bool is_short = kChannels % kVectorBytes != 0 && channel + kVectorBytes > kChannels;
      const int32_t count = is_short ? kChannels % kVectorBytes : kVectorBytes;
      // The last channels are loaded with some before them, so as to stay inside the pixel.
      const int32_t again = kChannels > kVectorBytes ? kVectorBytes - count : 0;
      interleave<kRows, kChannels>(rows, offset + channel - again, cells(columns.first),
                                   columns.end - columns.first);
      dot_windows<Shape>(cells(0) + again * kCellRows, packed, output + channel, count);
      packed += kVectorBytes / kQuad * Shape::kQuadBytes;
    }
  }
};

}  // namespace helium
}  // namespace firmware
}  // namespace dunnock
