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
  static constexpr int kColumnStep = kSharesWords ? 2 : kAreBytes ? kStride : 1;
};

/// Loads a column of an input row, with real zeros for what lies left or right of the image.
template <typename Elements>
class ColumnLoader;

template <>
class ColumnLoader<FloatElements> {
 public:
  using Mask = hn::Mask<decltype(kFloats)>;
  explicit ColumnLoader(const std::byte* /*padding*/) {}
  static HWY_INLINE Mask mask(uint32_t inside) {
    return hn::FirstN(kFloats, (inside & 1) * kLanes);
  }
  HWY_INLINE Floats operator()(const std::byte* from, Mask mask) const {
    return hn::IfThenElseZero(mask, load(kFloats, from));
  }
};

template <>
class ColumnLoader<ByteElements> {
 public:
  using Mask = WordMask;
  explicit ColumnLoader(const std::byte* padding) : padding_(load(kInts, padding)) {}
  static HWY_INLINE Mask mask(uint32_t inside) { return word_mask(inside & 15); }
  HWY_INLINE ByteInputs operator()(const std::byte* from, Mask mask) const {
    return ByteInputs(load_words(from, mask, padding_));
  }

 private:
  Ints padding_;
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
  using Loader = ColumnLoader<Elements>;
  static constexpr int kRows = kDepthwiseRows;
  using Sums = typename Elements::Sum[kRows][kPixelGroup];

  HWY_INLINE explicit Depthwise(const DepthwiseCall& call)
      : call_(call),
        loader_(call.padding),
        skips_padding_(!Elements::kAreBytes || call.padding[0] == std::byte{kByteOffset}) {}

  HWY_INLINE void run_block(int block) {
    const Epilogue epilogue = call_.epilogues[block];
    const std::byte* weights = call_.weights + block * call_.weight_block_bytes;
    const std::byte* input = call_.input + block * call_.input_block_bytes;
    const int64_t output_row_bytes = int64_t{call_.output_width} * Elements::kPixelSize;
    if constexpr (Row::kSharesWords) {
      DUNNOCK_UNROLL
      for (int ky = 0; ky < kSize; ++ky) {
        const Ints row = load(kInts, weights + ky * kVectorBytes);
        shared_weights_[ky][0] = ByteWeights(row);
        shared_weights_[ky][1] = ByteWeights(hn::ShiftLeft<8>(row));
      }
    }

    for (int y = call_.first_row; y < call_.end_row; y += kRows) {
      const int rows = HWY_MIN(kRows, call_.end_row - y);
      for (int next = 0; next < call_.output_width; next += kPixelGroup) {
        // The last tile of a row steps back over the one before it.
        const int x = HWY_MAX(0, HWY_MIN(next, call_.output_width - kPixelGroup));
        Sums sums;
        accumulate(input, weights, load(Elements::kSums, epilogue.vectors), y, x, sums);
        std::byte* output = call_.output + block * call_.output_block_bytes + y * output_row_bytes +
                            x * Elements::kPixelSize;
        if (HWY_LIKELY(epilogue.is_usual && call_.output_width >= kPixelGroup)) {
          const typename Elements::Finisher finisher(epilogue);
          DUNNOCK_UNROLL
          for (int row = 0; row < kRows; ++row) {
            if (row < rows) finisher.write_group(sums[row], output + row * output_row_bytes);
          }
          continue;
        }
        const StoredSums<Elements, kRows, kPixelGroup> stored(sums);
        for (int row = 0; row < rows; ++row) {
          Elements::finish_stored(call_.epilogues[block], stored.rows[row],
                                  output + row * output_row_bytes,
                                  HWY_MIN(kPixelGroup, call_.output_width));
        }
      }
    }
  }

  HWY_INLINE void accumulate(const std::byte* input, const std::byte* weights,
                             typename Elements::Sum bias, int y, int x, Sums& sums) const {
    DUNNOCK_UNROLL
    for (auto& row : sums) {
      DUNNOCK_UNROLL
      for (auto& sum : row) sum = bias;
    }
    const int left = x * kStride - call_.pad_left;
    const uint32_t inside =
        (~0U << HWY_MAX(0, -left)) & ((1U << HWY_MIN(31, call_.input_width - left)) - 1);
    typename Loader::Mask masks[Row::kColumns];
    DUNNOCK_UNROLL
    for (int column = 0; column < Row::kColumns; column += Row::kColumnStep)
      masks[column] = Loader::mask(inside >> column);

    const int top = y * kStride - call_.pad_top;
    // Rows past the last that an output needs may not have been made yet.
    const auto height = static_cast<uint32_t>(
        HWY_MIN(call_.input_height, (call_.end_row - 1) * kStride - call_.pad_top + kSize));
    const int64_t row_bytes = int64_t{call_.input_width} * Elements::kPixelSize;
    int64_t at = (top - call_.input_first_row) * row_bytes + left * Elements::kPixelSize;
    DUNNOCK_UNROLL
    for (int row = 0; row < (kRows - 1) * kStride + kSize; ++row, at += row_bytes) {
      const bool is_inside = static_cast<uint32_t>(top + row) < height;
      if (!is_inside && skips_padding_) continue;
      const std::byte* from = is_inside ? input + at : call_.padding;
      typename Elements::Inputs columns[Row::kColumns];
      DUNNOCK_UNROLL
      for (int column = 0; column < Row::kColumns; column += Row::kColumnStep) {
        columns[column] = loader_(from + column * Elements::kPixelSize, masks[column]);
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
  const Loader loader_;
  /// Whether the padding adds nothing to a sum.
  const bool skips_padding_;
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
