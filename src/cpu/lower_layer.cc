// Convolutions and dense layers, alone or fused with what follows.
#include <algorithm>
#include <cstring>

#include "cpu/lowering.h"
#include "cpu/packing.h"

namespace dunnock::cpu {
namespace {

/// What a fused step keeps of the wide tensor between its two layers. Half of a small L1 cache.
constexpr int64_t kBandBytes = 24 << 10;
/// How much input one panel passes over before the next panel does, so that it stays in L2.
constexpr int64_t kChunkBytes = 192 << 10;

const ElementKernels& kernels_of(const Planner& planner, const Layer& layer) {
  return layer.is_quantized ? planner.kernels.bytes : planner.kernels.floats;
}

int64_t vector_operations(const Planner& planner, const Layer& layer) {
  const int64_t epilogues = layer.pixels() * layer.output.channels * 3;
  return (layer.macs() / (layer.is_quantized ? 4 : 1) + epilogues) / planner.kernels.lanes;
}

/// A copy of the layer's input with its padding around it, in the same arrangement.
Stored padded_copy(Planner& planner, const Layer& layer, const Stored& input, int64_t height,
                   int64_t width) {
  const ImageShape& image = layer.input;
  const Stored padded = planner.create_like(input, image.batch * height * width, input.channels);
  const int64_t pixel = input.pixel_bytes();
  const int64_t row = image.width * pixel;
  const int64_t gap = width * pixel - row;
  const int64_t before = (layer.window.y.pad_before * width + layer.window.x.pad_before) * pixel;
  const int64_t after = height * width * pixel - before - image.height * width * pixel + gap;
  Copies rows;
  Copies borders;
  for (int64_t block = 0; block < input.blocks(); ++block) {
    for (int64_t sample = 0; sample < image.batch; ++sample) {
      const int64_t start = block * padded.block_bytes + sample * height * width * pixel;
      rows.push_back({block * input.block_bytes + sample * image.height * row, start + before, row,
                      image.height, row, row + gap});
      borders.push_back({0, start, before});
      borders.push_back({0, start + before + row, gap, image.height - 1, 0, row + gap});
      borders.push_back({0, start + height * width * pixel - after, after});
    }
  }
  const auto zero = static_cast<std::byte>(layer.input_zero_byte);
  const BufferId zeros = planner.filler({&zero, 1}, std::max({before, gap, after}));
  const auto run = [=](const Work& work) {
    run_copies(borders, work[zeros], work[padded.buffer]);
    run_copies(rows, work[input.buffer], work[padded.buffer]);
  };
  planner.add({{"pad"}, run}, {input.buffer, padded.buffer});
  return padded;
}

/// A layer made ready for ElementKernels::conv.
struct PackedLayer {
  void (*kernel)(const ConvCall&);
  Stored source;
  Reading reading;
  const int32_t* pixel_offsets = nullptr;
  std::vector<Panel> panels;

  /// `output` and `residual` point at the panel's first block, at pixel `first`.
  void run(const Work& work, const Panel& panel, int64_t first, int64_t end, std::byte* output,
           int64_t block_bytes, const std::byte* residual = nullptr) const {
    const bool is_in_order = reading == Reading::kWordInOrder;
    kernel({&panel, reading, work[source.buffer] + (is_in_order ? first * source.pixel_bytes() : 0),
            is_in_order ? nullptr : pixel_offsets + first, end - first, output, block_bytes,
            residual});
  }
};

PackedLayer pack_layer(Planner& planner, const Node& node, const Layer& layer, int most_blocks) {
  const Window& window = layer.window;
  const Kernels& kernels = planner.kernels;
  const int64_t height = layer.input.height + window.y.pad_before + window.y.pad_after;
  const int64_t width = layer.input.width + window.x.pad_before + window.x.pad_after;
  // A float word is one element, and the padded copy is exact, so those may read the caller's
  // memory.
  const Arrangement arrangement = layer.is_depthwise() ? Arrangement::kBlocked : Arrangement::kAny;
  const bool is_exact = !layer.is_depthwise() && (window.is_padded() || !layer.is_quantized);
  PackedLayer packed{
      kernels_of(planner, layer).conv,
      planner.read(node.inputs[0], arrangement, is_exact ? Access::kExact : Access::kWithMargins)};
  // A word of planar bytes holds neighbouring pixels, which only a wide window can use.
  if (layer.is_quantized && packed.source.block_channels == 1 && window.x.size < 3 &&
      layer.depth() > 1) {
    packed.source = planner.read(node.inputs[0], Arrangement::kBlocked);
  }
  if (window.is_padded()) packed.source = padded_copy(planner, layer, packed.source, height, width);

  const bool is_in_order = planner.is_blocked(packed.source) &&
                           planner.has_margins(packed.source) &&
                           packed.source.pixels == layer.pixels() && window.taps() == 1;
  packed.reading = layer.is_depthwise() ? Reading::kLanes
                   : is_in_order        ? Reading::kWordInOrder
                                        : Reading::kWord;
  if (packed.reading != Reading::kWordInOrder) {
    std::vector<int32_t> offsets;
    for_each_pixel(layer.output, [&](int64_t sample, int64_t y, int64_t x) {
      const int64_t pixel = (sample * height + y * window.y.stride) * width + x * window.x.stride;
      offsets.push_back(static_cast<int32_t>(pixel * packed.source.pixel_bytes()));
    });
    offsets.resize(offsets.size() + kPixelGroup, offsets.back());
    packed.pixel_offsets = planner.constants().keep(offsets);
  }

  // A panel multiplies by zeros wherever it spans several groups.
  const int64_t group_blocks = ceil_div(layer.output.channels / layer.groups, kernels.lanes);
  const auto panel_blocks = static_cast<int>(std::min<int64_t>(most_blocks, group_blocks));
  packed.panels = layer.pack_panels(kernels, packed.reading, panel_blocks, packed.source, width,
                                    planner.constants());
  return packed;
}

/// The node after `node`, if it is a float Add whose other input is ready.
int residual_add_after(const Planner& planner, const Node& node) {
  const Graph& graph = planner.graph;
  const int reader = planner.uses.sole_reader(node.output);
  if (reader == Uses::kNone || graph[node.output].is_quantized() || !node.clamp.is_open())
    return Uses::kNone;
  const Node& add = graph.nodes[reader];
  if (!add.is<Binary>() || add.as<Binary>()->function != Binary::kAdd) return Uses::kNone;
  const ValueId other = add.inputs[add.inputs[0] == node.output ? 1 : 0];
  const bool fits = graph[other].shape == graph[node.output].shape &&
                    graph[other].encoding == Encoding{} && graph[add.output].encoding == Encoding{};
  return fits && planner.has(other) ? reader : Uses::kNone;
}

void lower_conv(Planner& planner, int index, Layer layer) {
  const Node& node = planner.graph.nodes[index];
  std::vector<int> nodes = {index};
  std::vector<BufferId> buffers;
  Stored residual;
  if (const int add_index = residual_add_after(planner, node); add_index != Uses::kNone) {
    const Node& add = planner.graph.nodes[add_index];
    residual =
        planner.read(add.inputs[add.inputs[0] == node.output ? 1 : 0], Arrangement::kBlocked);
    layer.clamp = add.clamp;
    nodes.push_back(add_index);
    buffers.push_back(residual.buffer);
  }
  const int64_t pixels = layer.pixels();
  const PackedLayer packed = pack_layer(
      planner, node, layer,
      pixels == 1 ? planner.kernels.lone_pixel_panel_blocks : planner.kernels.panel_blocks);
  const Stored output =
      planner.create(planner.graph.nodes[nodes.back()].output, Arrangement::kBlocked);

  const int threads = planner.threads_for(vector_operations(planner, layer));
  const auto panels = std::ssize(packed.panels);
  int64_t chunks = ceil_div(packed.source.bytes(), kChunkBytes);
  if (threads > 1)
    chunks = round_up(std::max(chunks, ceil_div<int64_t>(4 * threads, panels)),
                      pixels >= 64 * threads ? threads : 1);
  const int64_t chunk_pixels = round_up(ceil_div(pixels, chunks), 2 * kPixelGroup);
  const int64_t parts = ceil_div(pixels, chunk_pixels) * panels;
  const auto run = [=](const Work& work) {
    const auto [first_part, end_part] = work.share(parts);
    for (int64_t part = first_part; part < end_part; ++part) {
      const Panel& panel = packed.panels[part % panels];
      const int64_t first = part / panels * chunk_pixels;
      const int64_t at = panel.first_block * output.block_bytes + first * output.pixel_bytes();
      packed.run(work, panel, first, std::min(pixels, first + chunk_pixels),
                 work[output.buffer] + at, output.block_bytes,
                 residual.buffer < 0 ? nullptr : work[residual.buffer] + at);
    }
  };
  buffers.insert(buffers.end(), {packed.source.buffer, output.buffer});
  planner.add({{nodes.size() > 1 ? "conv+add" : "conv"}, run, threads > 1}, buffers);
  planner.complete(nodes, output);
}

/// The call for some blocks of a depthwise layer, writing one sample of `output`.
DepthwiseCall for_blocks(DepthwiseCall call, int64_t first_block, int64_t blocks, const Work& work,
                         const Stored& output, int64_t sample) {
  call.blocks = static_cast<int32_t>(blocks);
  call.weights += first_block * call.weight_block_bytes;
  call.epilogues += first_block;
  call.output = work[output.buffer] + first_block * output.block_bytes +
                sample * call.end_row * call.output_width * output.pixel_bytes();
  call.output_block_bytes = output.block_bytes;
  return call;
}

void lower_depthwise(Planner& planner, int index, const Layer& layer) {
  const Node& node = planner.graph.nodes[index];
  const Stored input = planner.read(node.inputs[0], Arrangement::kBlocked);
  const Stored output = planner.create(node.output, Arrangement::kBlocked);
  const DepthwiseCall whole = layer.pack_depthwise(planner.kernels, planner.constants());
  const auto run = [=, samples = layer.input.batch,
                    kernel = kernels_of(planner, layer).depthwise](const Work& work) {
    const auto [first, end] = work.share(whole.blocks);
    for (int64_t sample = 0; sample < samples; ++sample) {
      DepthwiseCall call = for_blocks(whole, first, end - first, work, output, sample);
      call.input = work[input.buffer] + first * input.block_bytes +
                   sample * call.input_height * call.input_width * input.pixel_bytes();
      call.input_block_bytes = input.block_bytes;
      kernel(call);
    }
  };
  planner.add({{"depthwise"}, run, planner.threads_for(vector_operations(planner, layer)) > 1},
              {input.buffer, output.buffer});
  planner.complete({index}, output);
}

/// A layer and the depthwise one after it, a panel and a band of rows at a time. The wide tensor
/// between them never exists whole.
struct FusedLayers {
  PackedLayer first;
  void (*kernel)(const DepthwiseCall&);
  DepthwiseCall second;
  Stored output;
  int32_t band_rows;
  BufferId bands;
  int64_t band_block_bytes;
  int64_t thread_bytes;

  void run_panel(const Work& work, const Panel& panel, int32_t first_row, int32_t end_row) const {
    std::byte* band = work[bands] + work.thread * thread_bytes;
    DepthwiseCall call = for_blocks(second, panel.first_block, panel.blocks, work, output, 0);
    call.input = band;
    call.input_block_bytes = band_block_bytes;
    const int64_t width = call.input_width;
    const int64_t row_bytes = width * output.pixel_bytes();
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
      kernel(call);
    }
  }
};

void lower_fused(Planner& planner, int index, const Layer& layer, int next_index,
                 const Layer& next) {
  const Kernels& kernels = planner.kernels;
  const Slide& slide = next.window.y;
  const int64_t pixel_bytes = kernels.lanes * (layer.is_quantized ? 1 : 4);
  const auto band_bytes = [&](int64_t rows) {
    const int64_t input_rows = std::min(next.input.height, (rows - 1) * slide.stride + slide.size);
    return round_up((input_rows * next.input.width + kPixelGroup) * pixel_bytes, kVectorAlignment);
  };
  int blocks = static_cast<int>(
      std::min<int64_t>(kernels.panel_blocks, ceil_div(layer.output.channels, kernels.lanes)));
  int64_t rows = kernels.depthwise_rows;
  while (blocks > 1 && blocks * band_bytes(rows) > kBandBytes) --blocks;
  while (rows < next.output.height &&
         blocks * band_bytes(rows + kernels.depthwise_rows) <= kBandBytes)
    rows += kernels.depthwise_rows;

  const int threads =
      planner.threads_for(vector_operations(planner, layer) + vector_operations(planner, next));
  FusedLayers fused{
      .first = pack_layer(planner, planner.graph.nodes[index], layer, blocks),
      .kernel = kernels_of(planner, next).depthwise,
      .second = next.pack_depthwise(kernels, planner.constants()),
      .output = planner.create(planner.graph.nodes[next_index].output, Arrangement::kBlocked),
      .band_rows = static_cast<int32_t>(rows),
      .band_block_bytes = band_bytes(rows),
      .thread_bytes = blocks * band_bytes(rows) + kBackMargin + kFrontMargin};
  fused.bands = planner.scratch(threads * fused.thread_bytes);
  const auto panels = std::ssize(fused.first.panels);
  const int64_t height = next.output.height;
  // Threads split the rows where that repeats little work at the seams, and else the panels.
  const int64_t strips = std::min<int64_t>(threads, ceil_div<int64_t>(height, 14));
  const auto run = [=](const Work& work) {
    const auto [first_part, end_part] = work.share(strips * panels);
    for (int64_t part = first_part; part < end_part; ++part) {
      const int64_t strip = part / panels;
      fused.run_panel(work, fused.first.panels[part % panels], height * strip / strips,
                      height * (strip + 1) / strips);
    }
  };
  planner.add({{"conv+depthwise"}, run, threads > 1},
              {fused.first.source.buffer, fused.bands, fused.output.buffer});
  planner.complete({index, next_index}, fused.output);
}

}  // namespace

bool lower_layer(Planner& planner, int index) {
  const Graph& graph = planner.graph;
  const std::optional<Layer> layer = Layer::of(graph, graph.nodes[index]);
  if (!layer) return false;
  if (layer->has_depthwise_kernel()) {
    lower_depthwise(planner, index, *layer);
    return true;
  }
  const int reader = planner.uses.sole_reader(graph.nodes[index].output);
  if (reader != Uses::kNone && graph.nodes[reader].is<Conv>() &&
      graph.nodes[reader].as<Conv>()->groups > 1 &&
      graph[graph.nodes[reader].output].encoding.dtype ==
          graph[graph.nodes[index].output].encoding.dtype) {
    if (const auto next = Layer::of(graph, graph.nodes[reader]);
        next && next->has_depthwise_kernel() && next->input.batch == 1) {
      lower_fused(planner, index, *layer, reader, *next);
      return true;
    }
  }
  lower_conv(planner, index, *layer);
  return true;
}

}  // namespace dunnock::cpu
