// Convolutions and dense layers. Output channels lie in the lanes, and a tile of a few pixels by a
// few blocks stays in registers through all of a panel's steps.
#pragma once

#include "cpu/simd/elements.h"

namespace dunnock::cpu::DUNNOCK_ISA {

constexpr int kLonePixelPanelBlocks = 8;
constexpr bool kHasHalfBlocks = kLanes == 16 && kTilePixels == 2 * kPixelGroup;

template <typename Elements, Reading kReading, int kBlocks, int kPixels>
struct ConvTile {
  static constexpr bool kIsHalved =
      kReading == Reading::kTwoWordsInOrder || kReading == Reading::kTwoWords;
  static constexpr bool kIsInOrder =
      kReading == Reading::kTwoWordsInOrder || kReading == Reading::kWordInOrder;
  /// The vectors that a tile writes to each block.
  static constexpr int kVectors = kIsHalved ? kPixels / 2 : kPixels;
  using Sums = typename Elements::Sum[kBlocks][kPixels];
  using Results = typename Elements::Sum[kBlocks][kVectors];

  // The first tiles of a panel fetch the weights that lie after its own, a share each. A narrow
  // tile has no load to spare.
  static constexpr bool kPrefetches = kBlocks > 1 && kPixels > 1;
  static HWY_INLINE const std::byte* weights_ahead(const Panel& panel, int64_t tile) {
    return panel.weights + (tile < kBlocks ? kBlocks + tile : 0) * panel.steps * kVectorBytes;
  }
  static HWY_INLINE typename Elements::Sum read(const std::byte* from) {
    if constexpr (kIsHalved)
      return hn::BitCast(Elements::kSums, broadcast(hn::ScalableTag<uint64_t>(), from));
    return kReading == Reading::kLanes ? Elements::load_pixel(from)
                                       : broadcast(Elements::kSums, from);
  }

  static HWY_INLINE void accumulate(const Panel& panel, const std::byte* input,
                                    const int32_t* pixel_offsets, const std::byte* ahead,
                                    Sums& sums) {
    // There are registers for kTilePixels offsets. In a wider tile, the second half repeats the
    // first.
    ptrdiff_t offsets[kTilePixels];
    DUNNOCK_UNROLL
    for (int pixel = 0; pixel < HWY_MIN(kPixels, kTilePixels); ++pixel) {
      offsets[pixel] = kIsInOrder ? pixel * Elements::kPixelSize : pixel_offsets[pixel];
    }
    ptrdiff_t half = kTilePixels * Elements::kPixelSize;
    if constexpr (!kIsInOrder && kPixels > kTilePixels)
      half = pixel_offsets[kTilePixels] - offsets[0];
    const std::byte* packed = panel.weights;
    const int32_t* step = panel.offsets;
    const int32_t* const end = step + panel.steps;
    do {
      typename Elements::Weights weights[kBlocks];
      DUNNOCK_UNROLL
      for (int block = 0; block < kBlocks; ++block) {
        weights[block] =
            typename Elements::Weights(load(Elements::kSums, packed + block * kVectorBytes));
      }
      packed += kBlocks * kVectorBytes;
      if constexpr (kPrefetches) {
        __builtin_prefetch(ahead, 0, 2);
        ahead += kVectorBytes;
      }
      const std::byte* source = input + *step;
      // Otherwise the compiler keeps a pointer for each pixel, and runs out of registers.
      asm("" : "+r"(source));
      DUNNOCK_UNROLL
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        if (pixel == kTilePixels) {
          source += half;
          if constexpr (!kIsInOrder) asm("" : "+r"(source));
        }
        const typename Elements::Inputs inputs(read(source + offsets[pixel % kTilePixels]));
        DUNNOCK_UNROLL
        for (int block = 0; block < kBlocks; ++block)
          Elements::multiply_add(sums[block][pixel], inputs, weights[block]);
      }
    } while (++step != end);
  }

  /// The biased sums of the tile that begins at `pixel`.
  static HWY_INLINE void compute(const ConvCall& call, const Panel& panel,
                                 const Epilogue* epilogues, int64_t pixel, const std::byte* ahead,
                                 Results& results) {
    Sums sums;
    DUNNOCK_UNROLL
    for (int block = 0; block < kBlocks; ++block) {
      const auto start =
          kIsHalved ? hn::Zero(Elements::kSums) : load(Elements::kSums, epilogues[block].vectors);
      DUNNOCK_UNROLL
      for (auto& sum : sums[block]) sum = start;
    }
    accumulate(panel, call.input + (kIsInOrder ? pixel * Elements::kPixelSize : 0),
               kIsInOrder ? nullptr : call.pixel_offsets + pixel, ahead, sums);
    DUNNOCK_UNROLL
    for (int block = 0; block < kBlocks; ++block) {
      DUNNOCK_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        if constexpr (kIsHalved) {
          const auto* pair = &sums[block][2 * i];
          const auto evens = hn::Add(hn::ConcatEven(Elements::kSums, pair[1], pair[0]),
                                     load(Elements::kSums, epilogues[block].vectors));
          results[block][i] = hn::Add(evens, hn::ConcatOdd(Elements::kSums, pair[1], pair[0]));
        } else {
          results[block][i] = sums[block][i];
        }
      }
    }
  }

  static HWY_INLINE void add_residual(const std::byte* residual, int64_t block_bytes,
                                      Results& results) {
    DUNNOCK_UNROLL
    for (int block = 0; block < kBlocks; ++block, residual += block_bytes) {
      DUNNOCK_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        results[block][i] =
            hn::Add(results[block][i], Elements::load_pixel(residual + i * Elements::kPixelSize));
      }
    }
  }

  static HWY_INLINE void write_usual(const Epilogue* epilogues, const Results& results,
                                     std::byte* output, int64_t block_bytes) {
    DUNNOCK_UNROLL
    for (int block = 0; block < kBlocks; ++block, output += block_bytes) {
      const typename Elements::Finisher finisher(epilogues[block]);
      if constexpr (kVectors == 1) finisher.write_pixel(results[block][0], output);
      DUNNOCK_UNROLL
      for (int i = 0; i + kPixelGroup <= kVectors; i += kPixelGroup)
        finisher.write_group(&results[block][i], output + i * Elements::kPixelSize);
    }
  }

  static HWY_INLINE void write_unusual(const Epilogue* epilogues, const Results& results,
                                       std::byte* output, int64_t block_bytes) {
    const StoredSums<Elements, kBlocks, kVectors> stored(results);
    for (int block = 0; block < kBlocks; ++block)
      Elements::finish_stored(epilogues[block], stored.rows[block], output + block * block_bytes,
                              kVectors);
  }

  /// Tiles from pixel `first` up to pixel `end`.
  static HWY_NOINLINE void run(const ConvCall& shared_call, int64_t first, int64_t end) {
    // Copies, which the stores below cannot alias.
    const ConvCall call = shared_call;
    const Panel panel = *call.panel;
    Epilogue epilogues[kBlocks];
    bool is_usual = true;
    DUNNOCK_UNROLL
    for (int block = 0; block < kBlocks; ++block) {
      epilogues[block] = panel.epilogues[block];
      is_usual &= epilogues[block].is_usual;
    }

    for (int64_t pixel = first; pixel < end; pixel += kPixels) {
      Results results;
      compute(call, panel, epilogues, pixel, weights_ahead(panel, (pixel - first) / kPixels),
              results);
      const int64_t at = pixel * (Elements::kPixelSize * kVectors / kPixels);
      if (!Elements::kAreBytes && call.residual != nullptr)
        add_residual(call.residual + at, call.output_block_bytes, results);
      if constexpr (Elements::kAreBytes) {
        if (HWY_UNLIKELY(!is_usual)) {
          write_unusual(panel.epilogues, results, call.output + at, call.output_block_bytes);
          continue;
        }
      }
      write_usual(epilogues, results, call.output + at, call.output_block_bytes);
    }
  }
};

/// One pixel, which is bound by reading the weights. A narrow panel takes several steps at once, so
/// that no sum waits for the one before.
template <typename Elements, int kBlocks>
HWY_INLINE void lone_pixel(const Panel& panel, const std::byte* input, std::byte* output,
                           const std::byte* residual) {
  if constexpr (kBlocks > 1) {
    if (panel.blocks < kBlocks)
      return lone_pixel<Elements, kBlocks - 1>(panel, input, output, residual);
  }
  using Tile = ConvTile<Elements, Reading::kWordInOrder, kBlocks, 1>;
  constexpr int kWays = HWY_MIN(4, kLonePixelPanelBlocks / kBlocks);
  typename Tile::Sums sums[kWays];
  DUNNOCK_UNROLL
  for (int i = 0; i < kWays * kBlocks; ++i)
    sums[i / kBlocks][i % kBlocks][0] = hn::Zero(Elements::kSums);
  // The biases come last, so that the weights need not wait for them.
  DUNNOCK_UNROLL
  for (int block = 0; block < kBlocks; ++block) {
    __builtin_prefetch(panel.epilogues[block].vectors);
    if constexpr (Elements::kAreBytes) {
      __builtin_prefetch(panel.epilogues[block].vectors + kVectorBytes);
      __builtin_prefetch(panel.epilogues[block].vectors + 3 * kVectorBytes);
    }
  }
  const auto add_step = [&](int step, typename Tile::Sums& to) DUNNOCK_INLINE_LAMBDA {
    const typename Elements::Inputs inputs(Tile::read(input + panel.offsets[step]));
    const std::byte* weights = panel.weights + ptrdiff_t{step} * kBlocks * kVectorBytes;
    DUNNOCK_UNROLL
    for (int block = 0; block < kBlocks; ++block) {
      Elements::multiply_add(
          to[block][0], inputs,
          typename Elements::Weights(load(Elements::kSums, weights + block * kVectorBytes)));
    }
  };
  int step = 0;
  for (; step + kWays <= panel.steps; step += kWays) {
    DUNNOCK_UNROLL
    for (int way = 0; way < kWays; ++way) add_step(step + way, sums[way]);
  }
  for (; kWays > 1 && step < panel.steps; ++step) add_step(step, sums[0]);
  bool is_usual = true;
  DUNNOCK_UNROLL
  for (int block = 0; block < kBlocks; ++block) {
    is_usual &= panel.epilogues[block].is_usual;
    sums[0][block][0] =
        hn::Add(sums[0][block][0], load(Elements::kSums, panel.epilogues[block].vectors));
    DUNNOCK_UNROLL
    for (int way = 1; way < kWays; ++way)
      sums[0][block][0] = hn::Add(sums[0][block][0], sums[way][block][0]);
  }
  if (residual != nullptr) Tile::add_residual(residual, Elements::kPixelSize, sums[0]);
  if (HWY_LIKELY(is_usual))
    return Tile::write_usual(panel.epilogues, sums[0], output, Elements::kPixelSize);
  Tile::write_unusual(panel.epilogues, sums[0], output, Elements::kPixelSize);
}

template <typename Elements>
void conv_pixel(const PixelCall& call) {
  [[maybe_unused]] const typename Elements::Rounding rounding;
  for (const Panel* panel = call.panels; panel != call.panels_end; ++panel) {
    const int64_t at = panel->first_block * Elements::kPixelSize;
    lone_pixel<Elements, kLonePixelPanelBlocks>(
        Panel(*panel), call.input, call.output + at,
        call.residual == nullptr ? nullptr : call.residual + at);
  }
}

/// Picks the tile for the panel's number of blocks, which is at most kBlocks.
template <typename Elements, Reading kReading, int kBlocks, int kPixels>
HWY_INLINE void conv_tiles(const ConvCall& call, int64_t first, int64_t end) {
  if constexpr (kBlocks > 1) {
    if (call.panel->blocks < kBlocks)
      return conv_tiles<Elements, kReading, kBlocks - 1, kPixels>(call, first, end);
  }
  if (first < end) ConvTile<Elements, kReading, kBlocks, kPixels>::run(call, first, end);
}

/// One block needs twice the pixels to hide the latency of its sums. Returns how many it did.
template <typename Elements, Reading kReading>
HWY_INLINE int64_t narrow_tiles(const ConvCall& call) {
  if (call.panel->blocks > 1 || (call.pixel_offsets != nullptr && !call.has_even_runs)) return 0;
  const int64_t end = call.pixels / (2 * kTilePixels) * (2 * kTilePixels);
  conv_tiles<Elements, kReading, 1, 2 * kTilePixels>(call, 0, end);
  return end;
}

template <typename Elements, Reading kReading, int kBlocks>
HWY_INLINE void conv_pixels(const ConvCall& call) {
  if constexpr (kReading == Reading::kLanes) {
    if (call.pixels == 1) return conv_tiles<Elements, kReading, 1, 1>(call, 0, 1);
  }
  const int64_t in_whole_tiles = (call.pixels + kPixelGroup - 1) / kTilePixels * kTilePixels;
  conv_tiles<Elements, kReading, kBlocks, kTilePixels>(call, narrow_tiles<Elements, kReading>(call),
                                                       in_whole_tiles);
  conv_tiles<Elements, kReading, kBlocks, kPixelGroup>(call, in_whole_tiles, call.pixels);
}

template <typename Elements, Reading kReading>
HWY_INLINE void conv_halves(const ConvCall& call) {
  if constexpr (kHasHalfBlocks)
    conv_tiles<Elements, kReading, kPanelBlocks, kTilePixels>(
        call, narrow_tiles<Elements, kReading>(call), call.pixels);
}

template <typename Elements>
void conv(const ConvCall& call) {
  [[maybe_unused]] const typename Elements::Rounding rounding;
  switch (call.reading) {
    case Reading::kWordInOrder:
      return conv_pixels<Elements, Reading::kWordInOrder, kPanelBlocks>(call);
    case Reading::kTwoWordsInOrder:
      return conv_halves<Elements, Reading::kTwoWordsInOrder>(call);
    case Reading::kTwoWords:
      return conv_halves<Elements, Reading::kTwoWords>(call);
    case Reading::kWord:
      return conv_pixels<Elements, Reading::kWord, kPanelBlocks>(call);
    case Reading::kLanes:
      return conv_pixels<Elements, Reading::kLanes, 1>(call);
  }
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
