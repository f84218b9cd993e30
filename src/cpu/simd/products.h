// Sums of int16 products, for what does not fit bytes: gradients, Winograd and matrix products.
#pragma once

#include "cpu/simd/conv.h"

namespace dunnock::cpu::DUNNOCK_ISA {

/// For ConvTile.
struct PairElements {
  using Sum = Ints;
  using Inputs = Ints;
  using Weights = Ints;
  static constexpr int kPixelSize = kVectorBytes;
  static constexpr auto kSums = kInts;

  static HWY_INLINE Ints load_pixel(const std::byte* from) { return load(kInts, from); }
  static HWY_INLINE void multiply_add(Ints& sum, Ints inputs, Ints weights) {
    dot_pairs(sum, inputs, weights);
  }
};

template <Reading kReading, int kBlocks, int kPixels>
HWY_NOINLINE void product_tiles(const ProductsCall& shared_call, int64_t first, int64_t end) {
  if constexpr (kBlocks > 1) {
    if (shared_call.panel.blocks < kBlocks)
      return product_tiles<kReading, kBlocks - 1, kPixels>(shared_call, first, end);
  }
  const ProductsCall call = shared_call;
  for (int64_t pixel = first; pixel < end; pixel += kPixels) {
    Ints sums[kBlocks][kPixels];
    DUNNOCK_UNROLL
    for (auto& block : sums) {
      DUNNOCK_UNROLL
      for (Ints& sum : block) sum = hn::Zero(kInts);
    }
    using Tile = ConvTile<PairElements, kReading, kBlocks, kPixels>;
    Tile::accumulate(call.panel, call.input, call.pixel_offsets + pixel,
                     Tile::weights_ahead(call.panel, (pixel - first) / kPixels), sums);
    DUNNOCK_UNROLL
    for (int block = 0; block < kBlocks; ++block) {
      DUNNOCK_UNROLL
      for (int i = 0; i < kPixels; ++i)
        store(sums[block][i],
              call.sums + block * call.sums_block_bytes + (pixel + i) * kVectorBytes);
    }
  }
}

inline void products(const ProductsCall& call) {
  if (call.reading == Reading::kLanes)
    return product_tiles<Reading::kLanes, 1, kPixelGroup>(call, 0, call.pixels);
  if (call.pixels == 1) return product_tiles<Reading::kWord, kPanelBlocks, 1>(call, 0, 1);
  const int64_t in_whole_tiles = (call.pixels + kPixelGroup - 1) / kTilePixels * kTilePixels;
  product_tiles<Reading::kWord, kPanelBlocks, kTilePixels>(call, 0, in_whole_tiles);
  if (in_whole_tiles < call.pixels)
    product_tiles<Reading::kWord, kPanelBlocks, kPixelGroup>(call, in_whole_tiles, call.pixels);
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
