// The contract of the backward pass's kernels, which compute firmware/training.h on vectors.
//
// Gradients are blocked int16, and their sums blocked int32. A pair is a word of two int16.
#pragma once

#include "cpu/kernels.h"
#include "cpu/live_layer.h"

namespace dunnock::cpu {

/// One pixel of a gradient times a vector of weights. A weight is the low half of its word.
struct Term {
  int32_t gradient_offset;
  int32_t weight_offset;
};

constexpr int kTermBlocks = 5;

/// Sums within each channel of up to kTermBlocks blocks: depthwise windows, pools and means.
struct TermsCall {
  const Term* terms;
  /// For each pixel of the sums, where its terms end.
  const int32_t* ends;
  int64_t pixels;
  int64_t blocks;
  const std::byte* gradient;
  int64_t gradient_block_bytes;
  const std::byte* weights;
  int64_t weight_block_bytes;
  std::byte* sums;
  int64_t sums_block_bytes;
};

/// firmware::Narrowing, on one block.
struct NarrowCall {
  const std::byte* sums;
  int64_t pixels;
  const int32_t* gains;
  int32_t shift;
  /// The value's bytes, or null if there is no mask.
  const std::byte* bytes;
  int32_t lowest_byte;
  int32_t highest_byte;
  std::byte* gradient;
  /// Gets each channel's sum over the pixels.
  int32_t* totals;
  /// A vector that is ORed into.
  int32_t* peaks;
};

/// Makes a vector of pairs of each two pixels of one block.
struct PairingCall {
  const std::byte* input;
  /// Two for each pair. A pixel at a negative offset is zeros.
  const int32_t* offsets;
  int64_t pairs;
  /// If the input holds bytes, what to take from them; if it is a gradient, -1.
  int32_t zero_byte;
  std::byte* output;
};

/// Where one weight of each channel of a block lies.
struct WeightPlaces {
  LiveLayer::Place forward;
  /// Null if no gradient goes through the layer.
  std::byte* backward;
  /// From one pair of channels to the next; 0 if they are a vector of weights for Terms.
  int32_t backward_stride;
  /// What it adds to the noise of the channel's first weight.
  uint32_t noise;
};

/// Updates `count` weights of each channel of a block, and writes them where the kernels read them.
struct UpdateCall {
  int64_t count;
  const WeightPlaces* places;
  // A vector for each of `count`.
  const std::byte* sums;
  const int8_t* originals;
  int16_t* deltas;
  // One vector each.
  const int32_t* multipliers;
  const uint32_t* noise;
  const int32_t* zero_points;
  /// Gets added the sum of weight - original.
  int32_t* changes;

  int32_t delta_bytes;
  int32_t fraction_bits;
  int32_t rounds;
  /// Pairs of channels that the block has.
  int32_t pairs;
};

struct TrainingKernels {
  void (*terms)(const TermsCall&);
  /// a * a_weight + b * b_weight, on one block.
  void (*join)(const std::byte* a, int32_t a_weight, const std::byte* b, int32_t b_weight,
               int64_t pixels, std::byte* sums);
  void (*narrow)(const NarrowCall&);
  void (*pair_pixels)(const PairingCall&);
  void (*update)(const UpdateCall&);
};

}  // namespace dunnock::cpu
