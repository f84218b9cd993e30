// 3x3 convolutions by Winograd's F(4x4, 3x3). A 4x4 tile takes 36 multiplications for each pair of
// channels, not 144: one for each point, and each point is a 1x1 convolution over the tiles. int8
// layers do it in int16, which is exact.
#include <algorithm>
#include <array>

#include "cpu/stage.h"

namespace dunnock::cpu {
namespace {

constexpr int kPoints = 36;
constexpr int64_t kMostPanelChannels = 4 * kMaxLanes;

/// The weights are spread in integers, and come out this many times too large.
constexpr float kWeightGain = 24 * 24;

/// Three rows of `width` taps, `from_step` apart, to six rows.
void spread_taps(const float* __restrict taps, int64_t from_step, float* __restrict points,
                 int64_t width) {
  for (int64_t i = 0; i < width; ++i) {
    const float first = taps[i];
    const float middle = taps[from_step + i];
    const float last = taps[2 * from_step + i];
    points[i] = 6 * first;
    points[kMostPanelChannels + i] = -4 * (first + last + middle);
    points[2 * kMostPanelChannels + i] = -4 * (first + last - middle);
    points[3 * kMostPanelChannels + i] = first + 4 * last + 2 * middle;
    points[4 * kMostPanelChannels + i] = first + 4 * last - 2 * middle;
    points[5 * kMostPanelChannels + i] = 6 * last;
  }
}

/// [point][step][the panel's output channels] words, from floats or from int8 codes.
template <typename Weight, typename Point>
const std::byte* spread_weights(const Layer& layer, int64_t first_channel, int64_t width,
                                ConstantPool& pool) {
  constexpr int64_t kPerWord = std::is_integral_v<Point> ? 2 : 1;
  constexpr float kFactor = std::is_integral_v<Point> ? 1 : 1 / kWeightGain;
  constexpr int64_t kRow = kMostPanelChannels;
  const int64_t depth = layer.depth();
  const int64_t point_size = round_up(depth, kPerWord) * width;
  const std::span<Point> points = pool.allocate<Point>(kPoints * point_size);
  const std::span<const Weight> weights = layer.weights().values<Weight>();
  const int64_t channels = std::min(width, layer.output.channels - first_channel);
  std::array<float, 9 * kRow> taps{};
  std::array<float, 18 * kRow> rows;
  std::array<float, 6 * kRow> column;
  for (int64_t input = 0; input < depth; ++input) {
    for (int64_t lane = 0; lane < channels; ++lane) {
      for (int tap = 0; tap < 9; ++tap)
        taps[tap * kRow + lane] = weights[((first_channel + lane) * 9 + tap) * depth + input];
    }
    for (int y = 0; y < 3; ++y) spread_taps(&taps[3 * y * kRow], kRow, &rows[6 * y * kRow], width);
    for (int x = 0; x < 6; ++x) {
      spread_taps(&rows[x * kRow], 6 * kRow, column.data(), width);
      for (int y = 0; y < 6; ++y) {
        Point* to = &points[(y * 6 + x) * point_size + input / kPerWord * kPerWord * width +
                            input % kPerWord];
        for (int64_t lane = 0; lane < width; ++lane)
          to[lane * kPerWord] = static_cast<Point>(column[y * kRow + lane] * kFactor);
      }
    }
  }
  return std::as_bytes(points).data();
}

/// Whether the sum of bytes times weights fits the 26 bits that the gathering recovers.
bool has_small_sums(const Layer& layer) {
  const std::span<const int8_t> weights = layer.weights().values<int8_t>();
  const size_t length = weights.size() / layer.output.channels;
  for (size_t first = 0; first < weights.size(); first += length) {
    int32_t positive = 0;
    int32_t negative = 0;
    for (const int8_t weight : weights.subspan(first, length)) {
      positive += std::max<int32_t>(weight, 0);
      negative -= std::min<int32_t>(weight, 0);
    }
    if (int64_t{255} * std::max(positive, negative) >= 1 << 25) return false;
  }
  return true;
}

/// The weights grow fourfold, and eightfold in int8, so large ones need enough tiles to pay for
/// their trip from memory.
bool gains_from_winograd(const Kernels& kernels, const Layer& layer, int64_t tiles) {
  const auto is_dense_3 = [](const Slide& slide) {
    return slide.size == 3 && slide.stride == 1 && slide.dilation == 1;
  };
  if (layer.groups > 1 || !is_dense_3(layer.window.y) || !is_dense_3(layer.window.x)) return false;
  // Half blocks save as much there.
  if (kernels.has_half_blocks && layer.output.channels <= kernels.lanes / 2) return false;
  const int64_t pairs = layer.depth() * layer.output.channels;
  const double filled = static_cast<double>(layer.output.height * layer.output.width) /
                        static_cast<double>(16 * round_up(tiles, kPixelGroup));
  if (!layer.is_quantized)
    return layer.depth() >= 8 && filled >= 0.5 && (tiles >= 12 || pairs <= 64 * 64);
  // An int16 product costs two int8 ones, so there is less to gain.
  const int64_t least_depth = kernels.least_winograd_depth;
  return layer.has_plain_weights() && layer.depth() >= least_depth &&
         layer.output.channels > kernels.lanes &&
         filled >= (layer.depth() >= 2 * least_depth ? 0.7 : 0.85) &&
         pairs <= (tiles >= 32 ? 128 * 128 : 64 * 64) && has_small_sums(layer);
}

struct Chunk {
  int64_t sample;
  int64_t first_tile;
  int64_t tiles;
};

struct Winograd {
  const Kernels* kernels;
  const ElementKernels* transforms;
  ImageShape input_shape;
  ImageShape output_shape;
  WinogradCall whole;
  Stored input;
  Stored output;
  Stored residual;
  const Epilogue* epilogues;
  /// For point 0. The weights of the other points follow.
  std::vector<Panel> panels;
  const int32_t* tile_offsets;

  /// Tiles are taken a chunk at a time. The scratch has, for each thread, a chunk's spread input
  /// and one panel's sums, both as [point][block][tile][lane].
  int64_t chunk_tiles;
  int64_t input_point_bytes;
  int64_t sum_point_bytes;
  BufferId scratch;

  int64_t vector_bytes() const { return input.block_channels * 4; }
  int64_t sum_block_bytes() const { return chunk_tiles * vector_bytes(); }
  int64_t point_element_bytes() const { return std::max<int64_t>(input.element_bytes, 2); }
  int64_t input_block_bytes() const {
    return chunk_tiles * input.block_channels * point_element_bytes();
  }
  int64_t thread_bytes() const { return kPoints * (input_point_bytes + sum_point_bytes); }

  WinogradCall call_for(const Chunk& chunk, const ImageShape& image, std::byte* points,
                        int64_t point_bytes) const {
    WinogradCall call = whole;
    call.first_tile = static_cast<int32_t>(chunk.first_tile);
    call.tiles = static_cast<int32_t>(chunk.tiles);
    call.points = points;
    call.point_bytes = point_bytes;
    call.height = static_cast<int32_t>(image.height);
    call.width = static_cast<int32_t>(image.width);
    return call;
  }

  void spread(const Work& work, const Chunk& chunk) const {
    WinogradCall call = call_for(chunk, input_shape, work[scratch] + work.thread * thread_bytes(),
                                 input_point_bytes);
    call.image = work[input.buffer] + chunk.sample * call.height * call.width * input.pixel_bytes();
    for (int64_t block = input.blocks(); block > 0; --block) {
      transforms->winograd_spread(call);
      call.image += input.block_bytes;
      call.points += input_block_bytes();
    }
  }

  void multiply_and_gather(const Work& work, const Chunk& chunk, Panel panel) const {
    std::byte* inputs = work[scratch] + work.thread * thread_bytes();
    WinogradCall call =
        call_for(chunk, output_shape, inputs + kPoints * input_point_bytes, sum_point_bytes);
    for (int point = 0; point < kPoints; ++point) {
      const std::byte* from = inputs + point * input_point_bytes;
      std::byte* to = call.points + point * sum_point_bytes;
      if (input.element_bytes == 1) {
        kernels->products(
            {panel, Reading::kWord, from, tile_offsets, call.tiles, to, sum_block_bytes()});
      } else {
        kernels->floats.conv(
            {&panel, Reading::kWordInOrder, from, nullptr, call.tiles, to, sum_block_bytes()});
      }
      panel.weights += panel.steps * panel.blocks * vector_bytes();
    }
    for (int64_t block = panel.first_block; block < panel.first_block + panel.blocks; ++block) {
      const int64_t at = block * output.block_bytes +
                         chunk.sample * call.height * call.width * output.pixel_bytes();
      call.image = work[output.buffer] + at;
      call.epilogue = epilogues + block;
      call.residual = residual.buffer < 0 ? nullptr : work[residual.buffer] + at;
      transforms->winograd_gather(call);
      call.points += sum_block_bytes();
    }
  }
};

}  // namespace

bool lower_winograd(Planner& planner, const Stage& stage) {
  const Layer& layer = stage.layer;
  const int64_t tiles_across = ceil_div<int64_t>(layer.output.width, 4);
  const int64_t tiles = ceil_div<int64_t>(layer.output.height, 4) * tiles_across;
  const Kernels& kernels = planner.kernels;
  if (!gains_from_winograd(kernels, layer, tiles)) return false;
  ConstantPool& pool = planner.constants();
  Winograd step{&kernels,
                &stage.kernels(planner),
                layer.input,
                layer.output,
                {.tiles_across = static_cast<int32_t>(tiles_across),
                 .pad_top = static_cast<int32_t>(layer.window.y.pad_before),
                 .pad_left = static_cast<int32_t>(layer.window.x.pad_before)},
                planner.read(stage.input, Arrangement::kBlocked)};
  if (layer.is_quantized) {
    step.input_shape.height = tiles / tiles_across * 4 + 2;
    step.input_shape.width = tiles_across * 4 + 2;
    step.input =
        padded_copy(planner, layer, step.input, step.input_shape.height, step.input_shape.width);
  }
  std::tie(step.output, step.residual) = stage.create_output(planner);
  step.epilogues = layer.pack_epilogues(kernels, 0, step.output.blocks(), pool);
  // Small weights stay in L2, and then small chunks stay in L1. Large ones should pass few times.
  const int64_t weight_bytes =
      kPoints * layer.depth() * layer.output.channels * step.point_element_bytes();
  const int64_t most_tiles = weight_bytes <= 1 << 18 && step.output.blocks() > 1 ? 8
                             : weight_bytes <= 1 << 20                           ? 16
                                                                                 : 56;
  const int threads = planner.threads_for(stage.vector_operations(planner) / 3);
  const bool by_tiles = planner.divides_by_pixels(step.output);
  const int64_t own_tiles = ceil_div<int64_t>(tiles, by_tiles ? threads : 1);
  step.chunk_tiles = round_up(ceil_div(own_tiles, ceil_div(own_tiles, most_tiles)), kPixelGroup);
  step.input_point_bytes = step.input.blocks() * step.input_block_bytes() + kVectorAlignment;
  step.sum_point_bytes =
      std::min<int64_t>(kernels.panel_blocks, step.output.blocks()) * step.sum_block_bytes() +
      kVectorAlignment;
  step.scratch = planner.scratch(threads * step.thread_bytes());

  const Stored points{.element_bytes = step.point_element_bytes(),
                      .block_channels = kernels.lanes,
                      .block_bytes = step.input_block_bytes()};
  step.tile_offsets = offsets_in_order(step.chunk_tiles, points.pixel_bytes(), pool);
  step.panels = bare_panels(kernels, points, layer.depth(), step.output.blocks(), pool,
                            by_tiles ? 1 : threads);
  for (Panel& panel : step.panels) {
    const auto spread =
        layer.is_quantized ? spread_weights<int8_t, int16_t> : spread_weights<float, float>;
    panel.weights =
        spread(layer, panel.first_block * kernels.lanes, panel.blocks * kernels.lanes, pool);
  }

  const auto run = [=](const Work& work) {
    const Region part = work.region(std::ssize(step.panels), tiles, by_tiles);
    for (int64_t sample = 0; sample < step.input_shape.batch; ++sample) {
      for (int64_t first = part.first; first < part.end; first += step.chunk_tiles) {
        const Chunk chunk{sample, first, std::min(step.chunk_tiles, part.end - first)};
        step.spread(work, chunk);
        for (int64_t panel = part.first_block; panel < part.end_block; ++panel)
          step.multiply_and_gather(work, chunk, step.panels[panel]);
      }
    }
  };
  planner.add({{"winograd"}, run, threads > 1},
              {step.input.buffer, step.scratch, step.residual.buffer, step.output.buffer});
  planner.complete(stage.nodes, add_map(planner, stage.activation, step.output));
  return true;
}

}  // namespace dunnock::cpu
