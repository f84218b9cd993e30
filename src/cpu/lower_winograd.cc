// Float 3x3 convolutions by Winograd's F(4x4, 3x3). A 4x4 tile takes 36 multiplications for each
// pair of channels, not 144: one for each point, and each point is a 1x1 convolution over the
// tiles.
#include <algorithm>
#include <array>

#include "cpu/stage.h"

namespace dunnock::cpu {
namespace {

constexpr int kPoints = 36;

template <typename Tap>
std::array<float, 6> spread_taps(Tap tap) {
  const float even_at_1 = tap(0) + tap(2);
  const float even_at_2 = tap(0) + 4 * tap(2);
  return {tap(0) / 4,
          (even_at_1 + tap(1)) / -6,
          (even_at_1 - tap(1)) / -6,
          (even_at_2 + 2 * tap(1)) / 24,
          (even_at_2 - 2 * tap(1)) / 24,
          tap(2)};
}

/// [point][input channel][the panel's output channels].
const float* spread_weights(const Layer& layer, int64_t first_channel, int64_t width,
                            ConstantPool& pool) {
  const int64_t depth = layer.depth();
  const std::span<float> points = pool.allocate<float>(kPoints * depth * width);
  for (int64_t input = 0; input < depth; ++input) {
    for (int64_t lane = 0; lane < std::min(width, layer.output.channels - first_channel); ++lane) {
      const float* taps = &layer.float_weights()[(first_channel + lane) * 9 * depth + input];
      std::array<std::array<float, 6>, 3> rows;
      for (int y = 0; y < 3; ++y)
        rows[y] = spread_taps([&](int x) { return taps[(y * 3 + x) * depth]; });
      for (int x = 0; x < 6; ++x) {
        const std::array<float, 6> column = spread_taps([&](int y) { return rows[y][x]; });
        for (int y = 0; y < 6; ++y)
          points[((y * 6 + x) * depth + input) * width + lane] = column[y];
      }
    }
  }
  return points.data();
}

/// The weights grow fourfold, so large ones need enough tiles to pay for their trip from memory.
bool gains_from_winograd(const Layer& layer, int64_t tiles) {
  const auto is_dense_3 = [](const Slide& slide) {
    return slide.size == 3 && slide.stride == 1 && slide.dilation == 1;
  };
  if (layer.is_quantized || layer.groups > 1 || !is_dense_3(layer.window.y) ||
      !is_dense_3(layer.window.x))
    return false;
  const bool fills_tiles =
      2 * layer.output.height * layer.output.width >= 16 * round_up(tiles, kPixelGroup);
  return layer.depth() >= 8 && fills_tiles &&
         (tiles >= 12 || layer.depth() * layer.output.channels <= 64 * 64);
}

struct Winograd {
  const Kernels* kernels;
  ImageShape input_shape;
  ImageShape output_shape;
  WinogradCall whole;
  Stored input;
  Stored output;
  Stored residual;
  const Epilogue* epilogues;
  /// For point 0. The weights of the other points follow.
  std::vector<Panel> panels;

  /// Tiles are taken a chunk at a time. The scratch has, for each thread, a chunk's spread input
  /// and one panel's sums, both as [point][block][tile][lane].
  int64_t chunk_tiles;
  int64_t input_point_bytes;
  int64_t sum_point_bytes;
  BufferId scratch;

  int64_t block_bytes() const { return chunk_tiles * input.pixel_bytes(); }
  int64_t thread_bytes() const { return kPoints * (input_point_bytes + sum_point_bytes); }

  WinogradCall call_for(int64_t chunk, const ImageShape& image, std::byte* points,
                        int64_t point_bytes) const {
    WinogradCall call = whole;
    call.first_tile = static_cast<int32_t>(chunk * chunk_tiles);
    call.tiles = std::min<int32_t>(chunk_tiles, whole.tiles - call.first_tile);
    call.points = points;
    call.point_bytes = point_bytes;
    call.height = static_cast<int32_t>(image.height);
    call.width = static_cast<int32_t>(image.width);
    return call;
  }

  void spread(const Work& work, int64_t sample, int64_t chunk) const {
    WinogradCall call = call_for(chunk, input_shape, work[scratch] + work.thread * thread_bytes(),
                                 input_point_bytes);
    call.image = work[input.buffer] + sample * call.height * call.width * input.pixel_bytes();
    for (int64_t block = input.blocks(); block > 0; --block) {
      kernels->winograd_spread(call);
      call.image += input.block_bytes;
      call.points += block_bytes();
    }
  }

  void multiply_and_gather(const Work& work, int64_t sample, int64_t chunk, Panel panel) const {
    std::byte* inputs = work[scratch] + work.thread * thread_bytes();
    WinogradCall call =
        call_for(chunk, output_shape, inputs + kPoints * input_point_bytes, sum_point_bytes);
    for (int point = 0; point < kPoints; ++point) {
      kernels->floats.conv({.panel = &panel,
                            .reading = Reading::kWordInOrder,
                            .input = inputs + point * input_point_bytes,
                            .pixels = call.tiles,
                            .output = call.points + point * sum_point_bytes,
                            .output_block_bytes = block_bytes()});
      panel.weights += panel.steps * panel.blocks * input.pixel_bytes();
    }
    for (int64_t block = panel.first_block; block < panel.first_block + panel.blocks; ++block) {
      const int64_t at =
          block * output.block_bytes + sample * call.height * call.width * output.pixel_bytes();
      call.image = work[output.buffer] + at;
      call.epilogue = epilogues + block;
      call.residual = residual.buffer < 0 ? nullptr : work[residual.buffer] + at;
      kernels->winograd_gather(call);
      call.points += block_bytes();
    }
  }
};

}  // namespace

bool lower_winograd(Planner& planner, const Stage& stage) {
  const Layer& layer = stage.layer;
  const int64_t tiles_across = ceil_div<int64_t>(layer.output.width, 4);
  const int64_t tiles = ceil_div<int64_t>(layer.output.height, 4) * tiles_across;
  if (!gains_from_winograd(layer, tiles)) return false;

  const Kernels& kernels = planner.kernels;
  ConstantPool& pool = planner.constants();
  Winograd step{&kernels,
                layer.input,
                layer.output,
                {.tiles = static_cast<int32_t>(tiles),
                 .tiles_across = static_cast<int32_t>(tiles_across),
                 .pad_top = static_cast<int32_t>(layer.window.y.pad_before),
                 .pad_left = static_cast<int32_t>(layer.window.x.pad_before)},
                planner.read(stage.input, Arrangement::kBlocked)};
  std::tie(step.output, step.residual) = stage.create_output(planner);
  step.epilogues = layer.pack_epilogues(kernels, 0, step.output.blocks(), pool);
  // Small weights stay in L2, and then small chunks stay in L1. Large ones should pass few times.
  const int64_t weight_bytes = kPoints * layer.depth() * layer.output.channels * sizeof(float);
  const int64_t most_tiles = weight_bytes <= 1 << 18 ? 8 : weight_bytes <= 1 << 20 ? 16 : 56;
  step.chunk_tiles = round_up(ceil_div(tiles, ceil_div(tiles, most_tiles)), kPixelGroup);
  step.input_point_bytes = step.input.blocks() * step.block_bytes() + kVectorAlignment;
  step.sum_point_bytes =
      std::min<int64_t>(kernels.panel_blocks, step.output.blocks()) * step.block_bytes() +
      kVectorAlignment;
  const int threads = planner.threads_for(stage.vector_operations(planner) / 3);
  step.scratch = planner.scratch(threads * step.thread_bytes());

  const Stored points{.element_bytes = sizeof(float),
                      .block_channels = kernels.lanes,
                      .block_bytes = step.block_bytes()};
  step.panels = bare_panels(kernels, points, layer.depth(), step.output.blocks(), pool);
  for (Panel& panel : step.panels) {
    panel.weights = reinterpret_cast<const std::byte*>(spread_weights(
        layer, panel.first_block * kernels.lanes, panel.blocks * kernels.lanes, pool));
  }

  const int64_t chunks = ceil_div(tiles, step.chunk_tiles);
  const auto run = [=](const Work& work) {
    int64_t spread = -1;
    work.for_each_part(
        step.input_shape.batch * chunks, std::ssize(step.panels), [&](int64_t part, int64_t panel) {
          if (std::exchange(spread, part) != part) step.spread(work, part / chunks, part % chunks);
          step.multiply_and_gather(work, part / chunks, part % chunks, step.panels[panel]);
        });
  };
  planner.add({{"winograd"}, run, threads > 1},
              {step.input.buffer, step.scratch, step.residual.buffer, step.output.buffer});
  planner.complete(stage.nodes, add_map(planner, stage.activation, step.output));
  return true;
}

}  // namespace dunnock::cpu
