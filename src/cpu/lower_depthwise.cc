// Depthwise layers, alone or fused with the layer before.
#include <algorithm>
#include <cstring>

#include "cpu/stage.h"

namespace dunnock::cpu {
namespace {

/// What a fused step keeps of the wide tensor between its two layers. It fits a small L2 cache;
/// bands that fit L1 were slower, for their narrow panels and short loops.
constexpr int64_t kBandBytes = 96 << 10;

/// A stage made ready for ElementKernels::depthwise.
struct PackedDepthwise {
  PackedDepthwise(Planner& planner, const Stage& stage)
      : kernel(stage.kernels(planner).depthwise),
        activation(stage.activation),
        whole(stage.layer.pack_depthwise(planner.kernels, planner.constants())),
        output(planner.create(stage.output, Arrangement::kBlocked)) {}

  /// The call for some blocks of one sample, but for its input.
  DepthwiseCall call_for(const Work& work, int64_t first_block, int64_t blocks,
                         int64_t sample) const {
    DepthwiseCall call = whole;
    call.blocks = static_cast<int32_t>(blocks);
    call.weights += first_block * call.weight_block_bytes;
    call.epilogues += first_block;
    call.output = work[output.buffer] + first_block * output.block_bytes +
                  sample * call.end_row * row_bytes();
    call.output_block_bytes = output.block_bytes;
    return call;
  }

  void run(const DepthwiseCall& call) const {
    kernel(call);
    activate(activation, call.output + call.first_row * row_bytes(),
             (call.end_row - call.first_row) * row_bytes(), call.blocks, output.block_bytes);
  }

  int64_t row_bytes() const { return whole.output_width * output.pixel_bytes(); }

  void (*kernel)(const DepthwiseCall&);
  ElementMap activation;
  DepthwiseCall whole;
  Stored output;
};

/// A layer and the depthwise one after it, a panel and a band of rows at a time. The wide tensor
/// between them never exists whole.
struct FusedLayers {
  PackedStage first;
  PackedDepthwise second;
  int32_t band_rows;
  int64_t band_block_bytes;
  int64_t thread_bytes;
  BufferId bands;

  void run_panel(const Work& work, const Panel& panel, int32_t first_row, int32_t end_row) const {
    std::byte* band = work[bands] + work.thread * thread_bytes;
    DepthwiseCall call = second.call_for(work, panel.first_block, panel.blocks, 0);
    call.input = band;
    call.input_block_bytes = band_block_bytes;
    const int64_t width = call.input_width;
    const int64_t row_bytes = width * first.output_pixel_bytes;
    int32_t held_end = 0;
    for (call.first_row = first_row; call.first_row < end_row; call.first_row = call.end_row) {
      call.end_row = std::min(end_row, call.first_row + band_rows);
      const int32_t top = std::max(0, call.first_row * call.stride - call.pad_top);
      const int32_t bottom =
          std::min(call.input_height, (call.end_row - 1) * call.stride - call.pad_top + call.size);
      const int32_t kept = std::max(0, held_end - top);
      for (int block = 0; kept > 0 && block < panel.blocks; ++block) {
        std::byte* rows = band + block * band_block_bytes;
        std::memmove(rows, rows + (top - call.input_first_row) * row_bytes, kept * row_bytes);
      }
      first.run(work, panel, (top + kept) * width, bottom * width, band + kept * row_bytes,
                band_block_bytes);
      call.input_first_row = top;
      held_end = bottom;
      second.run(call);
    }
  }
};

}  // namespace

void lower_depthwise(Planner& planner, const Stage& stage) {
  const Stored input = planner.read(stage.input, Arrangement::kBlocked);
  const PackedDepthwise packed(planner, stage);
  const bool by_pixels = planner.divides_by_pixels(packed.output);
  const auto run = [=, samples = stage.layer.input.batch](const Work& work) {
    const Region part = work.region(input.blocks(), packed.whole.end_row, by_pixels);
    const int64_t together = packed.activation ? 1 : part.end_block - part.first_block;
    for (int64_t sample = 0; sample < samples; ++sample) {
      for (int64_t block = part.first_block; block < part.end_block; block += together) {
        DepthwiseCall call = packed.call_for(work, block, together, sample);
        call.first_row = static_cast<int32_t>(part.first);
        call.end_row = static_cast<int32_t>(part.end);
        call.input = work[input.buffer] + block * input.block_bytes +
                     sample * call.input_height * call.input_width * input.pixel_bytes();
        call.input_block_bytes = input.block_bytes;
        packed.run(call);
      }
    }
  };
  planner.add({{"depthwise"}, run, planner.threads_for(stage.vector_operations(planner)) > 1},
              {input.buffer, packed.output.buffer});
  planner.complete(stage.nodes, packed.output);
}

void lower_with_depthwise(Planner& planner, const Stage& stage, const Stage& next) {
  const Kernels& kernels = planner.kernels;
  const ImageShape& wide = next.layer.input;
  const Slide& slide = next.layer.window.y;
  const int64_t height = next.layer.output.height;
  const int64_t pixel_bytes = kernels.lanes * (next.layer.is_quantized ? 1 : sizeof(float));
  const auto band_bytes = [&](int64_t rows) {
    const int64_t input_rows = std::min(wide.height, (rows - 1) * slide.stride + slide.size);
    return round_up((input_rows * wide.width + kPixelGroup) * pixel_bytes, kVectorAlignment);
  };
  int blocks = static_cast<int>(
      std::min<int64_t>(kernels.panel_blocks, ceil_div(wide.channels, kernels.lanes)));
  int64_t rows = kernels.depthwise_rows;
  while (blocks > 1 && blocks * band_bytes(rows) > kBandBytes) --blocks;
  while (rows < height && blocks * band_bytes(rows + kernels.depthwise_rows) <= kBandBytes)
    rows += kernels.depthwise_rows;

  const int threads =
      planner.threads_for(stage.vector_operations(planner) + next.vector_operations(planner));
  const int64_t thread_bytes = blocks * band_bytes(rows) + kBackMargin + kFrontMargin;
  const FusedLayers fused{
      {planner, stage, blocks}, {planner, next}, static_cast<int32_t>(rows),
      band_bytes(rows),         thread_bytes,    planner.scratch(threads * thread_bytes)};
  const auto panels = std::ssize(fused.first.panels);
  const int64_t strips = planner.divides_by_pixels(fused.second.output) ? threads : 1;
  const auto run = [=](const Work& work) {
    work.for_each_part(strips, panels, [&](int64_t strip, int64_t panel) {
      const auto row = [&](int64_t seam) {
        return strips == 1 ? height * seam : height * seam / strips;
      };
      fused.run_panel(work, fused.first.panels[panel], row(strip), row(strip + 1));
    });
  };
  planner.add({{"conv+depthwise"}, run, threads > 1},
              {fused.first.source.buffer, fused.bands, fused.second.output.buffer});
  std::vector<int> nodes = stage.nodes;
  nodes.insert(nodes.end(), next.nodes.begin(), next.nodes.end());
  planner.complete(nodes, fused.second.output);
}

}  // namespace dunnock::cpu
