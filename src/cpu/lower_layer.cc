// Convolutions and dense layers: which kernel takes each, and the general one.
#include <algorithm>

#include "cpu/stage.h"

namespace dunnock::cpu {
namespace {

/// How much input one panel passes over before the next panel does, so that it stays in L2.
constexpr int64_t kChunkBytes = 192 << 10;
/// Few enough that a panel's results are in L1 when an activation reads them.
constexpr int64_t kActivatedChunkPixels = 256;

/// Whether the value's readers have no use for whole blocks.
bool takes_any_arrangement(const Planner& planner, ValueId id) {
  const Graph& graph = planner.graph;
  return std::all_of(planner.uses.readers[id].begin(), planner.uses.readers[id].end(),
                     [&](int reader) {
                       const Node& node = graph.nodes[reader];
                       if (node.is<Binary>()) {
                         const ValueId other = node.inputs[node.inputs[0] == id ? 1 : 0];
                         return graph[other].shape == graph[id].shape &&
                                (!planner.has(other) || planner.is_half_blocked(other));
                       }
                       return node.is<Conv>() && node.as<Conv>()->groups == 1;
                     });
}

void lower_lone_pixel(Planner& planner, const Stage& stage) {
  const PackedStage packed(planner, stage, planner.kernels.lone_pixel_panel_blocks);
  Stored output;
  Stored residual;
  std::tie(output, residual) = stage.create_output(planner);
  const auto run = [=, kernel = stage.kernels(planner).conv_pixel](const Work& work) {
    const auto [first, end] = work.share(std::ssize(packed.panels));
    if (first == end) return;
    const Panel* panels = packed.panels.data();
    kernel({panels + first, panels + end, work[packed.source.buffer], work[output.buffer],
            residual.buffer < 0 ? nullptr : work[residual.buffer]});
    const int64_t first_block = panels[first].first_block;
    activate(packed.activation, work[output.buffer] + first_block * output.block_bytes,
             output.block_bytes, panels[end - 1].first_block + panels[end - 1].blocks - first_block,
             output.block_bytes);
  };
  // A vector of weights from beyond L2 costs as much as several operations.
  const bool is_shared = planner.threads_for(4 * stage.vector_operations(planner)) > 1;
  planner.add({{"conv"}, run, is_shared}, {packed.source.buffer, residual.buffer, output.buffer});
  planner.complete(stage.nodes, output);
}

void lower_conv(Planner& planner, const Stage& stage) {
  const int64_t pixels = stage.layer.pixels();
  const PackedStage packed(
      planner, stage, planner.kernels.panel_blocks,
      takes_any_arrangement(planner, stage.output) ? Halving::kFreely : Halving::kAtACopy);
  Stored output;
  Stored residual;
  std::tie(output, residual) = stage.create_output(planner, packed.output_arrangement);

  const int threads = planner.threads_for(stage.vector_operations(planner));
  const auto panels = std::ssize(packed.panels);
  int64_t chunks = ceil_div(packed.source.bytes(), kChunkBytes);
  if (stage.activation) chunks = std::max(chunks, ceil_div(pixels, kActivatedChunkPixels));
  if (threads > 1 && planner.divides_by_pixels(output)) chunks = round_up(chunks, threads);
  const int64_t chunk_pixels =
      round_up(ceil_div(pixels, chunks), packed.rows_are_even_runs ? kEvenRun : 2 * kPixelGroup);
  chunks = ceil_div(pixels, chunk_pixels);
  const auto run = [=](const Work& work) {
    work.for_each_part(chunks, panels, [&](int64_t chunk, int64_t index) {
      const Panel& panel = packed.panels[index];
      const int64_t first = chunk * chunk_pixels;
      const int64_t at = panel.first_block * output.block_bytes + first * output.pixel_bytes();
      packed.run(work, panel, first, std::min(pixels, first + chunk_pixels),
                 work[output.buffer] + at, output.block_bytes,
                 residual.buffer < 0 ? nullptr : work[residual.buffer] + at);
    });
  };
  planner.add({{"conv"}, run, threads > 1}, {packed.source.buffer, residual.buffer, output.buffer});
  planner.complete(stage.nodes, output);
}

std::optional<Stage> depthwise_after(Planner& planner, const Stage& stage) {
  const int reader = planner.uses.sole_reader(stage.output);
  if (reader == Uses::kNone || stage.residual) return std::nullopt;
  const Conv* conv = planner.graph.nodes[reader].as<Conv>();
  if (conv == nullptr || conv->groups == 1 || conv->groups != stage.layer.output.channels)
    return std::nullopt;
  std::optional<Stage> next = Stage::at(planner, reader);
  return next && next->layer.has_depthwise_kernel() && next->layer.input.batch == 1 ? next
                                                                                    : std::nullopt;
}

}  // namespace

bool lower_layer(Planner& planner, int index) {
  const std::optional<Stage> stage = Stage::at(planner, index);
  if (!stage) return false;
  if (stage->layer.has_depthwise_kernel()) {
    lower_depthwise(planner, *stage);
  } else if (const std::optional<Stage> next = depthwise_after(planner, *stage)) {
    lower_with_depthwise(planner, *stage, *next);
  } else if (stage->layer.pixels() == 1 && !stage->layer.is_depthwise()) {
    lower_lone_pixel(planner, *stage);
  } else if (!lower_winograd(planner, *stage)) {
    lower_conv(planner, *stage);
  }
  return true;
}

}  // namespace dunnock::cpu
