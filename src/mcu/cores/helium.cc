// Tiles, packs and prices convolutions for firmware/helium.h, whose kernels describe the layouts.

#include <algorithm>

#include "firmware/helium_common.h"
#include "mcu/cores/core.h"

namespace dunnock::mcu {
namespace {

using namespace firmware::helium;

/// The kernels' constants have 20 bits, and their code grows with a depthwise window.
constexpr int64_t kMostValuesInPixel = 1 << 19;
constexpr int64_t kMostWindowCells = 128;
/// More scratch than this saves few instructions.
constexpr int64_t kAmplePatchBytes = 768;
constexpr int64_t kAmpleCellBytes = 2048;

/// A Rescale, for the three steps of helium_common.h.
struct Lane {
  int32_t bias = 0;
  int32_t multiplier = 0;
  int8_t left_shift = 0;
};

Lane lane_for(const firmware::Rescale& rescale) {
  static_assert(firmware::Rescale::kGreatestShift < kFractionBits);
  Lane lane{rescale.bias, rescale.multiplier,
            static_cast<int8_t>(kFractionBits - 1 - rescale.shift)};
  // Only a full multiplier puts a sum that the shift saturates beyond all codes.
  for (; lane.left_shift > 0 && lane.multiplier < 1 << 30; --lane.left_shift) lane.multiplier *= 2;
  return lane;
}

/// Writes the constants of four channels. Those past the last channel are zero.
class QuadWriter {
 public:
  QuadWriter(const Convolution& convolution, std::span<const int8_t> weights)
      : convolution_(convolution),
        weights_(weights),
        depth_(std::ssize(weights) / convolution.output.channels) {}

  template <typename T>
  void put(T value) {
    for (size_t i = 0; i < sizeof value; ++i) bytes_.push_back(std::byte(value >> (8 * i)));
  }

  template <typename T>
  void put_lanes(int64_t quad, T Lane::*field) {
    for (int64_t channel = quad; channel < quad + kQuad; ++channel) {
      put(has(channel) ? lane_for(convolution_.rescales[channel]).*field : T{});
    }
  }

  void put_negated_zero_points(int64_t quad) {
    for (int64_t channel = quad; channel < quad + kQuad; ++channel) {
      put(static_cast<int16_t>(has(channel) ? -convolution_.weight_zero_points[channel] : 0));
    }
  }

  void put_first_vector(int64_t quad) { put_weights(quad, 0, first_vector_in(depth_)); }
  void put_other_vectors(int64_t quad) {
    for (int64_t start = first_vector_in(depth_); start < depth_; start += kVectorBytes) {
      put_weights(quad, start, start + kVectorBytes);
    }
  }

  Array finish() const {
    return {"packed", "int32_t", Tensor(DType::kInt32, {std::ssize(bytes_) / 4}, bytes_)};
  }

 private:
  bool has(int64_t channel) const { return channel < convolution_.output.channels; }

  void put_weights(int64_t quad, int64_t start, int64_t end) {
    for (int64_t channel = quad; channel < quad + kQuad; ++channel) {
      for (int64_t i = start; i < end; ++i) {
        put(has(channel) ? weights_[channel * depth_ + i] : int8_t{});
      }
    }
  }

  const Convolution& convolution_;
  std::span<const int8_t> weights_;
  int64_t depth_;
  std::vector<std::byte> bytes_;
};

int64_t quads_in(const Convolution& convolution) {
  return ceil_div<int64_t>(convolution.output.channels, kQuad);
}

// Convolutions and dense layers.

/// What dot_pixels() executes and occupies, for one or two pixels at once.
struct DotLoop {
  int64_t pixels, vectors, held, streamed;

  DotLoop(const Convolution& convolution, int64_t tile)
      : pixels(std::min<int64_t>(tile, 2)),
        vectors(vectors_in(convolution.depth())),
        held(std::min(vectors, 4 / pixels)),
        streamed(vectors - held) {}

  int64_t products(int64_t streamed_vectors) const {
    return (held + streamed_vectors) * kQuad * (1 + pixels) + streamed_vectors * pixels;
  }
  int64_t instructions(int64_t quads) const {
    return 8 + held * pixels + quads * (products(streamed) + streamed / 4 + 4 + 7 * pixels);
  }
  int64_t code_bytes() const {
    return 4 * (products(streamed < 16 ? streamed : 8 + streamed % 8) + 36 + 12 * pixels);
  }
};

Tiling tile_dense(const Convolution& convolution, int64_t band, int64_t tile) {
  constexpr int64_t kCall = 16;
  const DotLoop loop(convolution, tile);
  const int64_t tiles = convolution.tiles(band, tile);
  Price price{.instructions =
                  tiles * (tile / loop.pixels) * loop.instructions(quads_in(convolution))};
  if (convolution.is_pointwise()) return {tile, kQuad, price};
  const int64_t place = 2 * vectors_in(convolution.run_length()) + 2;
  price.instructions += tiles * (kCall + tile * convolution.runs() * place);
  price.scratch_bytes = tile * convolution.depth();
  return {tile, kQuad, price};
}

Tiling tile_dense(const Convolution& convolution, int64_t band) {
  const int64_t most = convolution.least_pixels(band);
  Tiling best = tile_dense(convolution, band, std::min<int64_t>(most, 2));
  for (int64_t tile = 4; !convolution.is_pointwise() && tile <= most; tile += 2) {
    const Tiling tiling = tile_dense(convolution, band, tile);
    if (tiling.price.scratch_bytes > kAmplePatchBytes) break;
    if (tiling.price.instructions < best.price.instructions) best = tiling;
  }
  return best;
}

void pack_dense(const Convolution& convolution, const Tiling& tiling, Kernel& kernel) {
  const bool shares_multiplier = convolution.shares_multiplier();
  QuadWriter writer(convolution, convolution.weights);
  if (shares_multiplier) writer.put(lane_for(convolution.rescales[0]).multiplier);
  for (int64_t quad = 0; quad < convolution.output.channels; quad += kQuad) {
    writer.put_lanes(quad, &Lane::bias);
    writer.put_first_vector(quad);
    writer.put_other_vectors(quad);
    if (convolution.is_asymmetric()) writer.put_negated_zero_points(quad);
    writer.put_lanes(quad, &Lane::left_shift);
    if (!shares_multiplier) writer.put_lanes(quad, &Lane::multiplier);
  }
  // The load of a short last vector stays inside the array.
  for (int64_t end = convolution.depth() + kQuad; end < kVectorBytes; end += 4) writer.put(0);
  kernel.arrays.push_back(writer.finish());
  kernel.constants.emplace_back("kSharesMultiplier", shares_multiplier);
  kernel.code_bytes +=
      DotLoop(convolution, tiling.pixels).code_bytes() + (convolution.is_asymmetric() ? 96 : 0);
}

// Depthwise convolutions.

struct CellGrid {
  int64_t rows, in_column, in_window, in_step;

  explicit CellGrid(const Convolution& convolution)
      : rows(convolution.window.y.size * (convolution.is_asymmetric() ? 2 : 1)),
        in_column(cells_in_column(rows)),
        in_window(in_column * convolution.window.x.span()),
        in_step(in_column * convolution.window.x.stride) {}

  int64_t vectors() const { return vectors_in(in_window * kCellRows); }
  /// A gather takes four cells, even from a smaller window.
  int64_t in_tile(int64_t tile) const {
    return (tile - 1) * in_step + std::max<int64_t>(in_window, 4);
  }
};

Tiling tile_depthwise(const Convolution& convolution) {
  const CellGrid cells(convolution);
  const ImageShape& output = convolution.output;
  const int64_t widest =
      std::max<int64_t>((kAmpleCellBytes / kCellBytes - cells.in_tile(1)) / cells.in_step, 0) + 1;
  const int64_t tiles_in_row = ceil_div(output.width, widest);
  const int64_t tile = ceil_div(output.width, tiles_in_row);

  const int64_t rows = cells.rows;
  const int64_t columns = cells.in_tile(tile) / cells.in_column;
  const int64_t group = 22 + 2 * rows + columns * (2 * rows + 6 * cells.in_column);
  const int64_t quad = 15 + tile * (6 + 12 * cells.vectors());
  const int64_t instructions =
      output.batch * output.height * tiles_in_row *
      (vectors_in(output.channels) * group + quads_in(convolution) * quad + 30 + 8 * rows);
  // Before the cells lies a vector of padding. A short last quad reads into one after them.
  const int64_t scratch_bytes = cells.in_tile(tile) * kCellBytes + 2 * kVectorBytes;
  return {tile, kVectorBytes, {instructions, scratch_bytes}};
}

/// Each channel's weights in the order of its bytes in a window's cells.
std::vector<int8_t> weights_by_cell(const Convolution& convolution) {
  const Window& window = convolution.window;
  const CellGrid cells(convolution);
  std::vector<int8_t> weights(convolution.output.channels * cells.in_window * kCellRows);
  auto source = convolution.weights.begin();
  for (int64_t channel = 0; channel < convolution.output.channels; ++channel) {
    for (int64_t y = 0; y < window.y.size; ++y) {
      for (int64_t x = 0; x < window.x.size; ++x) {
        const int64_t column = channel * cells.in_window + x * window.x.dilation * cells.in_column;
        int8_t* taps = &weights[column * kCellRows + y * (cells.rows / window.y.size)];
        taps[0] = *source++;
        if (convolution.is_asymmetric()) taps[1] = -convolution.weight_zero_points[channel];
      }
    }
  }
  return weights;
}

void pack_depthwise(const Convolution& convolution, Kernel& kernel) {
  const std::vector<int8_t> weights = weights_by_cell(convolution);
  QuadWriter writer(convolution, weights);
  for (int64_t quad = 0; quad < convolution.output.channels; quad += kQuad) {
    writer.put_first_vector(quad);
    writer.put_lanes(quad, &Lane::left_shift);
    writer.put_lanes(quad, &Lane::multiplier);
    writer.put_lanes(quad, &Lane::bias);
    writer.put_other_vectors(quad);
  }
  kernel.arrays.push_back(writer.finish());
  const CellGrid cells(convolution);
  kernel.extra_stack_bytes = 8 * std::max<int64_t>(cells.rows - 3, 0);
  kernel.code_bytes += 500 + 48 * cells.vectors() + 100 * cells.in_column;
}

class HeliumCore : public Core {
 public:
  InnerLoops loops() const override { return {"Helium", "helium.h"}; }
  InnerLoops learning_loops() const override { return kDspLearningLoops; }

  std::optional<Tiling> tile(const Convolution& convolution, int64_t band) const override {
    if (std::max(convolution.depth(), convolution.output.channels) >= kMostValuesInPixel) return {};
    if (!convolution.is_depthwise()) return tile_dense(convolution, band);
    if (CellGrid(convolution).in_window > kMostWindowCells) return {};
    // Its negation would not be an int8 weight.
    if (std::ranges::count(convolution.weight_zero_points, INT8_MIN) > 0) return {};
    return tile_depthwise(convolution);
  }

  void pack(const Convolution& convolution, const Tiling& tiling, Kernel& kernel) const override {
    kernel.constants.emplace_back("kIsAsymmetric", convolution.is_asymmetric());
    if (convolution.is_depthwise()) {
      pack_depthwise(convolution, kernel);
    } else {
      pack_dense(convolution, tiling, kernel);
    }
  }

  double add_instructions() const override { return 2; }
};

}  // namespace

const Core& helium_core() {
  static const HeliumCore kCore;
  return kCore;
}

}  // namespace dunnock::mcu
