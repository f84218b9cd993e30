#include "cpu/stage.h"

#include <algorithm>

namespace dunnock::cpu {
namespace {

bool gains_from_half_blocks(const Kernels& kernels, const Layer& layer, const Stored& source,
                            Halving halving) {
  const int64_t halves = ceil_div(layer.output.channels, kernels.lanes / 2);
  const int64_t step_channels = 8 / source.element_bytes;
  const int64_t steps = layer.window.taps() * layer.depth() / step_channels;
  // A step's two words are of one pixel. A float that is multiplied by zero must still be a number,
  // so only bytes may be read past the channels.
  const bool fills_steps =
      source.block_channels % step_channels == 0 &&
      (layer.depth() % step_channels == 0 || (layer.is_quantized && layer.window.taps() == 1));
  if (halving == Halving::kNever || !kernels.has_half_blocks || layer.is_live() ||
      layer.groups > 1 || !fills_steps || layer.pixels() < 16)
    return false;
  // One whole block is bound by loading its inputs, and two halves load half as many.
  if (halves == 2) return halving == Halving::kFreely && steps >= 16;
  return halves % 2 == 1 && halves <= 7 &&
         steps >= (halving == Halving::kFreely ? halves : 6 * halves);
}

/// The other input of `add`, if that is a float Add that can be done in the stage's epilogue.
std::optional<ValueId> residual_of(const Planner& planner, const Stage& stage, const Node& add) {
  const Graph& graph = planner.graph;
  if (stage.layer.is_quantized || !stage.layer.clamp.is_open() ||
      stage.layer.has_depthwise_kernel() || !add.is<Binary>() ||
      add.as<Binary>()->function != Binary::kAdd)
    return std::nullopt;
  const ValueId other = add.inputs[add.inputs[0] == stage.output ? 1 : 0];
  const bool fits = graph[other].shape == graph[stage.output].shape &&
                    graph[other].encoding == Encoding{} && graph[add.output].encoding == Encoding{};
  return fits && planner.has(other) ? std::optional(other) : std::nullopt;
}

}  // namespace

Stored padded_copy(Planner& planner, const Layer& layer, const Stored& input, int64_t height,
                   int64_t width) {
  const ImageShape& image = layer.input;
  const Stored padded =
      planner.create_like(input, element_count({image.batch, height, width}), input.channels);
  const int64_t pixel = input.pixel_bytes();
  const int64_t row = image.width * pixel;
  const int64_t gap = width * pixel - row;
  const int64_t before = (layer.window.y.pad_before * width + layer.window.x.pad_before) * pixel;
  const int64_t after = height * width * pixel - before - image.height * width * pixel + gap;
  const auto zero = static_cast<std::byte>(layer.input_zero_byte);
  const BufferId zeros = planner.filler({&zero, 1}, std::max({before, gap, after}));
  const int threads = planner.threads_for(input.bytes() / 2);
  std::vector<Copies> rows(threads);
  std::vector<Copies> borders(threads);
  for (int thread = 0; thread < threads; ++thread) {
    const Region part = Work{nullptr, thread, threads}.region(input.blocks(), image.height,
                                                              planner.divides_by_pixels(input));
    const int64_t count = part.end - part.first;
    const bool is_last = part.end == image.height;
    for (int64_t block = part.first_block; count > 0 && block < part.end_block; ++block) {
      for (int64_t sample = 0; sample < image.batch; ++sample) {
        const int64_t start = block * padded.block_bytes + sample * height * width * pixel;
        const int64_t first = start + before + part.first * (row + gap);
        rows[thread].push_back(
            {block * input.block_bytes + (sample * image.height + part.first) * row, first, row,
             count, row, row + gap});
        if (part.first == 0) borders[thread].push_back({0, start, before});
        borders[thread].push_back({0, first + row, gap, is_last ? count - 1 : count, 0, row + gap});
        if (is_last) borders[thread].push_back({0, start + height * width * pixel - after, after});
      }
    }
  }
  const auto run = [=](const Work& work) {
    const auto [first, end] = work.share(threads);
    for (int64_t part = first; part < end; ++part) {
      run_copies(borders[part], work[zeros], work[padded.buffer]);
      run_copies(rows[part], work[input.buffer], work[padded.buffer]);
    }
  };
  planner.add({{"pad"}, run, threads > 1}, {input.buffer, padded.buffer});
  return padded;
}

std::optional<Stage> Stage::at(Planner& planner, int index) {
  const Graph& graph = planner.graph;
  const Node& node = graph.nodes[index];
  if (!(node.is<Conv>() || node.is<Dense>()) || !has_kernel_types(graph, node)) return std::nullopt;
  const auto live = planner.live_layers.find(index);
  std::optional<Layer> layer =
      Layer::of(graph, node, live == planner.live_layers.end() ? nullptr : &live->second);
  if (!layer) return std::nullopt;

  Stage stage{std::move(*layer), node.inputs[0], node.output, {index}};
  int next = planner.uses.sole_reader(stage.output);
  const auto take_next = [&] {
    stage.nodes.push_back(next);
    stage.output = graph.nodes[next].output;
    next = planner.uses.sole_reader(stage.output);
  };
  if (next != Uses::kNone && (stage.residual = residual_of(planner, stage, graph.nodes[next]))) {
    stage.layer.clamp = graph.nodes[next].clamp;
    take_next();
  }
  if (next != Uses::kNone && (graph.nodes[next].is<Unary>() || graph.nodes[next].is<Identity>()) &&
      has_kernel_types(graph, graph.nodes[next])) {
    stage.activation = element_map(planner, graph.nodes[next]);
    take_next();
  }
  return stage;
}

int64_t Stage::vector_operations(const Planner& planner) const {
  const int64_t epilogues = layer.pixels() * layer.output.channels * 3;
  return (layer.macs() / (layer.is_quantized ? 4 : 1) + epilogues) / planner.kernels.lanes;
}

std::pair<Stored, Stored> Stage::create_output(Planner& planner, Arrangement arrangement) const {
  if (!residual) return {planner.create(output, arrangement), {}};
  const Stored addend = planner.read(*residual, arrangement);
  Stored stored = addend;
  stored.buffer = planner.scratch(addend.bytes());
  return {stored, addend};
}

PackedStage::PackedStage(Planner& planner, const Stage& stage, int most_blocks, Halving halving)
    : kernel(stage.kernels(planner).conv),
      activation(stage.activation),
      output_pixel_bytes(planner.kernels.lanes * (stage.layer.is_quantized ? 1 : sizeof(float))) {
  const Layer& layer = stage.layer;
  const Window& window = layer.window;
  const Kernels& kernels = planner.kernels;
  const int64_t height = layer.input.height + window.y.pad_before + window.y.pad_after;
  const int64_t width = layer.input.width + window.x.pad_before + window.x.pad_after;
  // A float word is one element, and the padded copy is exact, so those may read the caller's
  // memory.
  const Arrangement arrangement = layer.is_depthwise() ? Arrangement::kBlocked : Arrangement::kAny;
  const bool is_exact = !layer.is_depthwise() && (window.is_padded() || !layer.is_quantized);
  source = planner.read(stage.input, arrangement, is_exact ? Access::kExact : Access::kWithMargins);
  // A word of planar bytes holds neighbouring pixels, which only a wide window can use.
  if (layer.is_quantized && source.block_channels == 1 && window.x.size < 3 && layer.depth() > 1) {
    source = planner.read(stage.input, Arrangement::kBlocked);
  }
  if (window.is_padded()) source = padded_copy(planner, layer, source, height, width);

  const bool is_in_order = planner.is_blocked(source) && planner.has_margins(source) &&
                           source.pixels == layer.pixels() && window.taps() == 1;
  reading = layer.is_depthwise() ? Reading::kLanes
            : is_in_order        ? Reading::kWordInOrder
                                 : Reading::kWord;
  if (reading != Reading::kWordInOrder) {
    std::vector<int32_t> offsets;
    for_each_pixel(layer.output, [&](int64_t sample, int64_t y, int64_t x) {
      const int64_t pixel = (sample * height + y * window.y.stride) * width + x * window.x.stride;
      offsets.push_back(static_cast<int32_t>(pixel * source.pixel_bytes()));
    });
    offsets.resize(offsets.size() + 2 * kPixelGroup, offsets.back());
    pixel_offsets = planner.constants().keep(offsets);
    rows_are_even_runs = layer.output.width % kEvenRun == 0;
  }

  if (gains_from_half_blocks(kernels, layer, source, halving)) {
    reading = is_in_order ? Reading::kTwoWordsInOrder : Reading::kTwoWords;
    output_arrangement = Arrangement::kHalfBlocked;
    output_pixel_bytes /= 2;
  }

  // A panel multiplies by zeros wherever it spans several groups.
  const int64_t group_blocks = layer.groups == 1
                                   ? most_blocks
                                   : ceil_div(layer.output.channels / layer.groups, kernels.lanes);
  const auto panel_blocks = static_cast<int>(std::min<int64_t>(most_blocks, group_blocks));
  const bool by_pixels = planner.sharing.divides_by_pixels(
      layer.pixels(), ceil_div(layer.output.channels, kernels.lanes));
  const int shares = by_pixels ? 1 : planner.threads_for(stage.vector_operations(planner));
  panels = layer.pack_panels(kernels, reading, {panel_blocks, shares}, source, width,
                             planner.constants());
}

}  // namespace dunnock::cpu
