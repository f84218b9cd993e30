// The contract between the engine and its SIMD kernels, which simd/kernels.cc builds once for each
// instruction set.
//
// Data. An element is a float or a byte; a byte is an 8-bit code minus its type's lowest code. A
// vector has `lanes` 32-bit lanes, and a block is that many channels. Tensors are blocked:
// [block][pixel][lane], with room in each block for a multiple of kPixelGroup pixels.
//
// Margins. Unless it says that it is exact, a kernel may read kFrontMargin bytes before a tensor,
// and read or write kBackMargin bytes after it. The planner gives every tensor both.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dunnock/isa.h"

namespace dunnock::firmware {
struct SoftmaxTable;
}

namespace dunnock::cpu {

constexpr int kPixelGroup = 4;
constexpr int kEvenRun = 16;
constexpr int kMaxLanes = 16;
constexpr int kVectorAlignment = 64;
constexpr int kFrontMargin = 512;
constexpr int kBackMargin = 1024;
constexpr int kPaddingPixels = 12;

/// How one channel's int32 sum s becomes a byte, before the clamp. With a = s + bias:
///   kMultiply  floor(fma(a, high, fma(a, low, offset))), both steps rounded toward zero
///   kDivide    round_to_even(a / high) + offset, for scales that give exact ties
/// Both are monotone, which is what lets formulas.cc prove them.
struct Formula {
  enum Kind : uint8_t { kMultiply, kDivide };
  int32_t bias;
  float high;
  float low;
  float offset;
};

/// Mends a lane that no formula fits. least[y] is the least s + bias whose byte is y or more.
struct Correction {
  int32_t lane;
  int64_t least[257];
};

/// What follows the sums of one block of channels.
struct Epilogue {
  /// A vector of biases. For bytes, three more: the other fields of each lane's Formula.
  const std::byte* vectors;
  float min;
  float max;
  // The rest is for bytes.
  Formula::Kind kind;
  int32_t correction_count;
  const Correction* corrections;
  /// kMultiply with no low part, clamp or correction, which is done in registers.
  bool is_usual;
};

/// How a convolution reads a step's input for one pixel.
enum class Reading : uint8_t {
  /// One word (a float, or four bytes) for all lanes. Pixels are one block wide and in order.
  kWordInOrder,
  /// As kWordInOrder, but two words, for even and odd lanes, whose sums are then added. Output
  /// blocks are half a vector wide, so 8 or 24 channels waste no lane. It writes two groups of
  /// pixels
  /// at once.
  kTwoWordsInOrder,
  /// The same two, at ConvCall::pixel_offsets.
  kWord,
  kTwoWords,
  /// One element for each lane, at ConvCall::pixel_offsets: a depthwise window of any shape.
  kLanes,
};

/// A few blocks of output channels, as a list of steps. Each step multiplies what lies at an offset
/// from the pixel by one vector of weights for each block. The offsets make this one kernel serve
/// every window, group count and input arrangement.
struct Panel {
  int32_t first_block;
  int32_t blocks;
  int32_t steps;
  const Epilogue* epilogues;
  const int32_t* offsets;
  /// [step][block][lane] words.
  const std::byte* weights;
};

struct ConvCall {
  const Panel* panel;
  Reading reading;
  const std::byte* input;
  /// One for each pixel, filled up to a multiple of the pixels that are written at once.
  const int32_t* pixel_offsets;
  int64_t pixels;
  /// The panel's first block. Whole groups of pixels are written.
  std::byte* output;
  int64_t output_block_bytes;
  /// Floats arranged as the output, to add before the clamp; or null.
  const std::byte* residual;
  /// Whether pixel_offsets is evenly spaced within each kEvenRun pixels.
  bool has_even_runs;
};

/// A panel's steps as in ConvCall, on pairs (words of two int16) and with no epilogue. With
/// Reading::kLanes a step reads a vector of pairs, and the panel has one block.
struct ProductsCall {
  Panel panel;
  Reading reading;
  const std::byte* input;
  /// Filled up to a multiple of kPixelGroup.
  const int32_t* pixel_offsets;
  int64_t pixels;
  /// Whole groups of pixels are written.
  std::byte* sums;
  int64_t sums_block_bytes;
};

/// Panels of a layer whose output is one pixel. Pointers are to the first channel of all.
struct PixelCall {
  const Panel* panels;
  const Panel* panels_end;
  const std::byte* input;
  std::byte* output;
  const std::byte* residual;
};

/// Square depthwise windows of size 3, 5 or 7 and stride 1 or 2, straight from unpadded input.
struct DepthwiseCall {
  int32_t size;
  int32_t stride;
  int32_t pad_top;
  int32_t pad_left;
  int32_t blocks;
  /// [block][row][tap group][lane] words.
  const std::byte* weights;
  int64_t weight_block_bytes;
  const Epilogue* epilogues;
  /// A row of the input's real zero, with kPaddingPixels more on each side.
  const std::byte* padding;

  /// Holds the input's rows from input_first_row on.
  const std::byte* input;
  int64_t input_block_bytes;
  int32_t input_first_row;
  int32_t input_height;
  int32_t input_width;

  std::byte* output;
  int64_t output_block_bytes;
  int32_t first_row;
  int32_t end_row;
  int32_t output_width;
};

/// A word holds four taps of a row of bytes. This is the first tap in a row's second word, chosen
/// so that neighbouring outputs share their words. Taps in both words have weight 0 in the second.
constexpr int second_word_tap(int size, int stride) {
  return stride == 1 ? size - 4 : (size - 3) / 2 * 2;
}

/// The part of a pooling window that lies in the image.
struct PoolWindow {
  int32_t offset;
  int32_t rows;
  int32_t columns;
  /// For a sum. Of floats, its vector holds the factor.
  int32_t epilogue;
};

/// One block.
struct PoolCall {
  bool takes_max;
  const PoolWindow* windows;
  int64_t pixels;
  int64_t row_bytes;
  int64_t column_bytes;
  const Epilogue* epilogues;
  const std::byte* input;
  std::byte* output;
};

/// Rows that begin at neighbouring pixels of one block. A row is `count` channels of its pixel, or
/// else each lane has a row of its own. Its vectors lie a step apart.
struct RowsCall {
  int64_t count;
  bool is_across_lanes;
  int64_t input_step;
  int64_t output_step;
  int64_t rows;
  const std::byte* input;
  std::byte* output;
};

enum class RowReduction : uint8_t { kSum, kMax, kMin };

/// Of rows across the lanes: (x - mean) / sqrt(variance + epsilon) * scale + shift.
struct Normalization {
  /// If not, the mean is taken as 0.
  bool centres;
  float epsilon;
  const float* scales;
  const float* shifts;
};

/// A float's byte is zero + round_to_even(x / scale). Unless `low` is 0, the kernel takes
/// fma(x, high, x * low) for the quotient, which formulas.cc has proved to round alike.
struct Quantizing {
  float scale;
  int32_t zero;
  float high;
  float low;
};

/// Some 4x4 tiles of one block of an image, numbered row by row.
struct WinogradCall {
  int32_t first_tile;
  int32_t tiles;
  int32_t tiles_across;
  /// [point][tile][lane].
  std::byte* points;
  int64_t point_bytes;

  /// The input when spreading, and the output when gathering.
  std::byte* image;
  int32_t height;
  int32_t width;
  // For spreading floats. Bytes come padded to whole tiles.
  int32_t pad_top;
  int32_t pad_left;
  // For gathering. The residual may be null.
  const Epilogue* epilogue;
  const std::byte* residual;
};

/// Two inputs of `pixels` pixels. An input whose step is 0 repeats one pixel.
struct PairCall {
  const std::byte* a;
  const std::byte* b;
  int64_t a_step;
  int64_t b_step;
  std::byte* output;
  int64_t pixels;
};

/// clamp((a * a_factor + b * b_factor + offset) >> shift), on bytes.
struct WeightedSum {
  int32_t a_factor;
  int32_t b_factor;
  int32_t offset;
  int32_t shift;
  uint8_t lowest;
  uint8_t highest;
};

enum class FloatUnary : uint8_t {
  kIdentity,
  kAbs,
  kElu,
  kErf,
  kExp,
  kGelu,
  kGeluTanh,
  kHardSigmoid,
  kHardSwish,
  kLeakyRelu,
  kNeg,
  kReciprocal,
  kSigmoid,
  kSilu,
  kSqrt,
  kTanh
};
enum class FloatBinary : uint8_t { kAdd, kDiv, kMax, kMin, kMul, kPRelu, kSub };

struct FloatOptions {
  float alpha;
  float beta;
  float min;
  float max;
};

/// `count` runs of `bytes` bytes. Offsets and strides are in bytes.
struct Copy {
  int64_t from;
  int64_t to;
  int64_t bytes;
  int64_t count = 1;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
  /// In place of from_stride, if not null.
  const int32_t* from_offsets = nullptr;
  /// If not null, a run is one pixel of a block, and `pick` copies it: lane i takes lane order[i],
  /// or stays as it is if that is negative.
  const int8_t* order = nullptr;
  void (*pick)(const Copy&, const std::byte* from, std::byte* to) = nullptr;
};

/// The kernels that exist for both floats and bytes.
struct ElementKernels {
  void (*conv)(const ConvCall&);
  void (*conv_pixel)(const PixelCall&);
  void (*depthwise)(const DepthwiseCall&);
  void (*pool)(const PoolCall&);
  decltype(Copy::pick) pick;
  /// Writes one vector for each row. Only sums have an epilogue, as in PoolWindow.
  void (*reduce_rows)(RowReduction, const Epilogue*, const RowsCall&);
  /// To and from the 36 points of Winograd's F(4x4, 3x3). Bytes spread to int16, and gather from
  /// int32.
  void (*winograd_spread)(const WinogradCall&);
  void (*winograd_gather)(const WinogradCall&);
};

struct CompactKernels;
struct RecurrentCall;
struct TrainingKernels;

struct Kernels {
  int lanes;
  /// The most blocks in a panel: for many pixels, and for one.
  int panel_blocks;
  int lone_pixel_panel_blocks;
  /// Whether conv takes Reading::kTwoWordsInOrder.
  bool has_half_blocks;
  /// Output rows that the depthwise kernel computes together.
  int depthwise_rows;
  /// What the dot product takes from each input byte before it multiplies.
  int byte_offset;
  /// The fewest input channels at which an int8 layer gains from Winograd.
  int least_winograd_depth;

  ElementKernels floats;
  ElementKernels bytes;

  void (*float_unary)(FloatUnary, const FloatOptions&, const float* input, float* output,
                      int64_t count);
  void (*float_binary)(FloatBinary, const FloatOptions&, const PairCall&);
  void (*weighted_sum)(const WeightedSum&, const PairCall&);
  /// (a - a_zero) * (b - b_zero), and then the epilogue.
  void (*product)(int32_t a_zero, int32_t b_zero, const Epilogue&, const PairCall&);
  void (*products)(const ProductsCall&);
  void (*float_softmax)(const RowsCall&);
  /// The scratch holds a word for each lane of a row.
  void (*byte_softmax)(const firmware::SoftmaxTable&, int32_t* scratch, const RowsCall&);
  void (*normalize_rows)(const Normalization&, const RowsCall&);
  void (*recurrent)(const RecurrentCall&);

  // These five are exact.
  void (*widen_halves)(const uint16_t* input, float* output, int64_t count);
  void (*look_up)(const uint8_t* table, const uint8_t* input, uint8_t* output, int64_t count);
  void (*quantize)(const float* input, uint8_t* output, int64_t count, const Quantizing&);
  void (*dequantize)(const uint8_t* input, float* output, int64_t count, float scale, int32_t zero);
  /// Between int8 codes and bytes, in either direction.
  void (*flip_sign)(const uint8_t* input, uint8_t* output, int64_t count);

  // These two prove a formula, with the kernels' own instructions.
  /// The bytes of one vector of sums.
  void (*apply_formula)(Formula::Kind, const Formula&, const int32_t* sums, int32_t* bytes);
  /// Whether rises[i] is the least sum whose byte exceeds first_byte + i. It reads whole vectors.
  bool (*rises_at)(Formula::Kind, const Formula&, const int32_t* rises, int count, int first_byte);

  /// The epilogue on `pixels` vectors of sums, to which it adds the bias. Exact.
  void (*finish)(const Epilogue&, int32_t* sums, std::byte* output, int pixels);

  const CompactKernels* compact;
  const TrainingKernels* training;
};

/// Refuses an instruction set that this machine lacks.
const Kernels& kernels_for(Isa isa);

}  // namespace dunnock::cpu
