// Depthwise convolution. A tile is a few rows of four pixels of one block. Each input row is loaded
// once and serves every output row that it reaches.
//
// For bytes, one permute turns four neighbouring pixels into one word for each channel, so that one
// dot product takes four taps.
#pragma once

#include "cpu/simd/elements.h"

namespace dunnock::cpu::DUNNOCK_ISA {

/// Which loads and weights make up one row of a window.
template <bool kAreBytes, int kSize, int kStride>
struct Taps {
  /// Three taps leave room in a word, so two outputs share it: the second with shifted weights.
  static constexpr bool kSharesWords = kAreBytes && kSize == 3 && kStride == 1;
  static constexpr int kGroups = kAreBytes ? (kSize + 3) / 4 : kSize;

  /// The column, from the tile's first, that an output pixel loads for a group of taps.
  static constexpr int column(int pixel, int group) {
    if (kSharesWords) return pixel & ~1;
    return pixel * kStride + group * (kAreBytes ? second_word_tap(kSize, kStride) : 1);
  }

  static constexpr int kColumns = column(kPixelGroup - 1, kGroups - 1) + 1;
  // NOLINTNEXTLINE(bugprone-branch-clone): the branches are alike only at some strides.
  static constexpr int kColumnStep = kSharesWords ? 2 : kAreBytes ? kStride : 1;
};

/// Loads a column of an input row, with zero bits for what lies left or right of the image.
template <typename Elements>
struct Columns;

template <>
struct Columns<FloatElements> {
  using Mask = hn::Mask<decltype(kFloats)>;
  static HWY_INLINE Mask mask(uint32_t inside) {
    return hn::FirstN(kFloats, (inside & 1) * kLanes);
  }
  static HWY_INLINE Floats read(const std::byte* from, Mask mask) {
    return hn::IfThenElseZero(mask, load(kFloats, from));
  }
};

template <>
struct Columns<ByteElements> {
  using Mask = WordMask;
  static HWY_INLINE Mask mask(uint32_t inside) { return word_mask(inside & 15); }
  static HWY_INLINE ByteInputs read(const std::byte* from, Mask mask) {
    return ByteInputs(load_words(from, mask));
  }
};

template <typename Elements, int kSize, int kStride>
class Depthwise {
 public:
  static HWY_NOINLINE void run(const DepthwiseCall& call) {
    Depthwise kernel(call);
    for (int block = 0; block < call.blocks; ++block) kernel.run_block(block);
  }

 private:
  using Row = Taps<Elements::kAreBytes, kSize, kStride>;
  using Loader = Columns<Elements>;
  using Sum = typename Elements::Sum;
  static constexpr int kRows = kDepthwiseRows;
  static constexpr int kInputRows = (kRows - 1) * kStride + kSize;
  using Sums = Sum[kRows][kPixelGroup];

  HWY_INLINE explicit Depthwise(const DepthwiseCall& call)
      : call_(call), zero_byte_(static_cast<int>(call.padding[0])) {}

  HWY_INLINE void run_block(int block) {
    const Epilogue& epilogue = call_.epilogues[block];
    const std::byte* weights = call_.weights + block * call_.weight_block_bytes;
    if constexpr (Row::kSharesWords) {
      DUNNOCK_UNROLL
      for (int ky = 0; ky < kSize; ++ky) {
        const Ints row = load(kInts, weights + ky * kVectorBytes);
        shared_weights_[ky][0] = ByteWeights(row);
        shared_weights_[ky][1] = ByteWeights(hn::ShiftLeft<8>(row));
      }
    }
    const int width = call_.output_width;
    const int64_t row_bytes = int64_t{width} * Elements::kPixelSize;
    const bool is_usual = epilogue.is_usual && width >= kPixelGroup;
    const Sum bias = load(Elements::kSums, epilogue.vectors);
    const typename Elements::Finisher finisher(epilogue);

    for (int y = call_.first_row; y < call_.end_row; y += kRows) {
      const int rows = HWY_MIN(kRows, call_.end_row - y);
      const std::byte* input_rows[kInputRows];
      find_rows(block, y, input_rows);
      for (int next = 0; next < width; next += kPixelGroup) {
        // The last tile of a row steps back over the one before it.
        const int x = HWY_MAX(0, HWY_MIN(next, width - kPixelGroup));
        Sums sums;
        accumulate(input_rows, x * kStride - call_.pad_left, weights, bias, sums);
        std::byte* output = call_.output + block * call_.output_block_bytes + y * row_bytes +
                            x * Elements::kPixelSize;
        if (HWY_LIKELY(is_usual)) {
          DUNNOCK_UNROLL
          for (int row = 0; row < kRows; ++row) {
            if (HWY_LIKELY(row < rows)) finisher.write_group(sums[row], output + row * row_bytes);
          }
          continue;
        }
        const StoredSums<Elements, kRows, kPixelGroup> stored(sums);
        for (int row = 0; row < rows; ++row) {
          Elements::finish_stored(epilogue, stored.rows[row], output + row * row_bytes,
                                  HWY_MIN(kPixelGroup, width));
        }
      }
    }
  }

  /// The input rows under the tiles of output row y, and the padding row for those outside.
  HWY_INLINE void find_rows(int block, int y, const std::byte** rows) const {
    const int top = y * kStride - call_.pad_top;
    // Rows past the last that an output needs may not have been made yet.
    const auto height = static_cast<uint32_t>(
        HWY_MIN(call_.input_height, (call_.end_row - 1) * kStride - call_.pad_top + kSize));
    const int64_t row_bytes = int64_t{call_.input_width} * Elements::kPixelSize;
    int64_t at = block * call_.input_block_bytes + (top - call_.input_first_row) * row_bytes;
    DUNNOCK_UNROLL
    for (int row = 0; row < kInputRows; ++row, at += row_bytes) {
      rows[row] = static_cast<uint32_t>(top + row) < height ? call_.input + at : call_.padding;
    }
  }

  /// Adds what the columns outside the image lack: they are read as 0, and not as the real zero.
  HWY_INLINE void add_side_padding(uint32_t inside, const std::byte* weights, Sum* starts) const {
    ByteInputs padding[Row::kColumns];
    ByteInputs zeros[Row::kColumns];
    Ints zero_sums[kPixelGroup];
    DUNNOCK_UNROLL
    for (int column = 0; column < Row::kColumns; column += Row::kColumnStep) {
      padding[column] = Loader::read(call_.padding, Loader::mask(~inside >> column));
      zeros[column] = ByteInputs(hn::Zero(kInts));
    }
    DUNNOCK_UNROLL
    for (Ints& sum : zero_sums) sum = hn::Zero(kInts);
    DUNNOCK_UNROLL
    for (int ky = 0; ky < kSize; ++ky) {
      add_row(padding, weights, ky, starts);
      if constexpr (kByteOffset != 0) add_row(zeros, weights, ky, zero_sums);
    }
    DUNNOCK_UNROLL
    for (int pixel = 0; pixel < kPixelGroup; ++pixel)
      starts[pixel] = hn::Sub(starts[pixel], zero_sums[pixel]);
  }

  HWY_INLINE void accumulate(const std::byte* const* rows, int left, const std::byte* weights,
                             Sum bias, Sums& sums) const {
    const uint32_t inside =
        (~0U << HWY_MAX(0, -left)) & ((1U << HWY_MIN(31, call_.input_width - left)) - 1);
    Sum starts[kPixelGroup] = {bias, bias, bias, bias};
    if constexpr (Elements::kAreBytes) {
      constexpr uint32_t kAllInside = (1U << ((kPixelGroup - 1) * kStride + kSize)) - 1;
      if (HWY_UNLIKELY(zero_byte_ != 0 && (~inside & kAllInside) != 0))
        add_side_padding(inside, weights, starts);
    }
    DUNNOCK_UNROLL
    for (int i = 0; i < kRows * kPixelGroup; ++i)
      sums[i / kPixelGroup][i % kPixelGroup] = starts[i % kPixelGroup];
    typename Loader::Mask masks[Row::kColumns];
    DUNNOCK_UNROLL
    for (int column = 0; column < Row::kColumns; column += Row::kColumnStep)
      masks[column] = Loader::mask(inside >> column);

    // Much of a large window can lie above or below a small image, where it may add nothing.
    const bool may_skip =
        kSize > 3 && zero_byte_ == 0 && (!Elements::kAreBytes || kByteOffset == 0);
    const std::byte* skipped = may_skip ? call_.padding : nullptr;
    DUNNOCK_UNROLL
    for (int row = 0; row < kInputRows; ++row) {
      if (kSize > 3 && HWY_UNLIKELY(rows[row] == skipped)) continue;
      typename Elements::Inputs columns[Row::kColumns];
      DUNNOCK_UNROLL
      for (int column = 0; column < Row::kColumns; column += Row::kColumnStep) {
        columns[column] = Loader::read(
            rows[row] + (left + column) * ptrdiff_t{Elements::kPixelSize}, masks[column]);
      }
      DUNNOCK_UNROLL
      for (int output_row = 0; output_row < kRows; ++output_row) {
        const int ky = row - output_row * kStride;
        if (ky >= 0 && ky < kSize) add_row(columns, weights, ky, sums[output_row]);
      }
    }
  }

  HWY_INLINE void add_row(const typename Elements::Inputs* columns, const std::byte* weights,
                          int ky, typename Elements::Sum* sums) const {
    // Large windows have more weights than there are registers. Reloading beats spilling.
    if constexpr (kSize > 3) asm volatile("" : "+r"(weights));
    DUNNOCK_UNROLL
    for (int group = 0; group < Row::kGroups; ++group) {
      const typename Elements::Weights taps(
          load(Elements::kSums, weights + (ky * Row::kGroups + group) * kVectorBytes));
      DUNNOCK_UNROLL
      for (int pixel = 0; pixel < kPixelGroup; ++pixel) {
        Elements::multiply_add(sums[pixel], columns[Row::column(pixel, group)],
                               Row::kSharesWords ? shared_weights_[ky][pixel % 2] : taps);
      }
    }
  }

  const DepthwiseCall call_;
  const int zero_byte_;
  typename Elements::Weights shared_weights_[kSize][2];
};

template <typename Elements, int kSize>
HWY_INLINE void depthwise_of_size(const DepthwiseCall& call) {
  if (call.stride == 1) return Depthwise<Elements, kSize, 1>::run(call);
  Depthwise<Elements, kSize, 2>::run(call);
}

template <typename Elements>
void depthwise(const DepthwiseCall& call) {
  [[maybe_unused]] const typename Elements::Rounding rounding;
  if (call.size == 3) return depthwise_of_size<Elements, 3>(call);
  if (call.size == 5) return depthwise_of_size<Elements, 5>(call);
  depthwise_of_size<Elements, 7>(call);
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
