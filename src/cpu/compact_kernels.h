// Float layers whose weights stay as narrow as they are stored: four bits, int8 or float16. With
// few rows of input a layer waits for its weights, so it is as fast as they are small.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dunnock::cpu {

/// How many inputs share a step. Each is at most 2^22 steps, so their products add up in int32.
constexpr int kDigitGroup = 32;
constexpr int kDigits = 3;

/// Floats as three signed bytes each, in base 256, for the 8-bit dot product. That is about as many
/// bits as a float has, so no activation is quantized in any sense that shows.
struct DigitGroup {
  int8_t digits[kDigits][kDigitGroup];
  /// NaN if an input is not finite.
  float step;
  int32_t sum;
};

/// One row of floats. It is read in whole vectors.
struct CompactRow {
  const std::byte* data;
  /// From one vector of channels to the next.
  int64_t vector_bytes;
  int64_t depth;
};

/// One row times a panel of CompactKernels::panel_blocks blocks of output channels.
struct CompactCall {
  /// DigitGroups for four bits, and else plain floats.
  const void* input;
  int64_t depth;
  /// Four bits: for each group, [5][block][lane] words. Byte b of word w < 4 has the unsigned codes
  /// of the inputs 8w + b and 8w + 4 + b, and word 4 is the scale with the zero point in place of
  /// its last four bits. Else [input][block][lane] elements.
  const std::byte* weights;
  /// [block][lane]. Only int8 has scales and zero points.
  const float* biases;
  const float* scales;
  const int32_t* zero_points;
  float min;
  float max;
  /// How many of the panel's blocks exist.
  int64_t blocks;
  std::byte* output;
  int64_t output_block_bytes;
};

struct CompactKernels {
  int panel_blocks;
  /// With more rows than this, weights that were widened beforehand are faster.
  int64_t most_nibble_rows;
  int64_t most_other_rows;

  void (*split_digits)(const CompactRow&, DigitGroup*);
  void (*nibbles)(const CompactCall&);
  void (*bytes)(const CompactCall&);
  void (*halves)(const CompactCall&);
};

}  // namespace dunnock::cpu
