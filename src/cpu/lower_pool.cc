// Pools, and the reductions that are pools.
#include <algorithm>
#include <map>

#include "cpu/formulas.h"
#include "cpu/lowering.h"
#include "graph/integer_forms.h"

namespace dunnock::cpu {
namespace {

/// The taps of one output that fall inside the input: the position of the first, and how many.
std::pair<int64_t, int64_t> taps_inside(const Slide& slide, int64_t output, int64_t input_size) {
  const int64_t first = ceil_div(std::max<int64_t>(0, -slide.position(output, 0)), slide.dilation);
  const int64_t end =
      std::min(slide.size, ceil_div(input_size - slide.position(output, 0), slide.dilation));
  return {slide.position(output, first), end - first};
}

bool lower_window(Planner& planner, int index, Reduction reduction, const Window& window,
                  const ImageShape& image) {
  if (reduction == Reduction::kMin || std::max(window.y.size, window.x.size) > kMostBytesInOneSum ||
      window.taps() > kMostBytesInOneSum)
    return false;
  const Node& node = planner.graph.nodes[index];
  const Stored input = planner.read(node.inputs[0], Arrangement::kBlocked);
  const Stored output = planner.create(node.output, Arrangement::kBlocked);
  const bool takes_max = reduction == Reduction::kMax;

  std::vector<PoolWindow> windows;
  std::vector<Epilogue> epilogues;
  std::map<int64_t, int32_t> epilogue_for_count;
  for_each_pixel(window.output(image, image.channels), [&](int64_t sample, int64_t y, int64_t x) {
    const auto [top, rows] = taps_inside(window.y, y, image.height);
    const auto [left, columns] = taps_inside(window.x, x, image.width);
    const auto [entry, is_new] =
        epilogue_for_count.try_emplace(rows * columns, static_cast<int32_t>(epilogues.size()));
    if (is_new && !takes_max)
      epilogues.push_back(sum_epilogue(planner, node, reduction, rows * columns));
    const int64_t offset = input.offset((sample * image.height + top) * image.width + left, 0);
    windows.push_back({static_cast<int32_t>(offset), static_cast<int32_t>(rows),
                       static_cast<int32_t>(columns), entry->second});
  });

  const PoolCall whole{takes_max,
                       planner.constants().keep(windows),
                       output.pixels,
                       window.y.dilation * image.width * input.pixel_bytes(),
                       window.x.dilation * input.pixel_bytes(),
                       planner.constants().keep(epilogues)};
  const Kernels& kernels = planner.kernels;
  const bool by_pixels = planner.divides_by_pixels(output);
  const auto run = [=, kernel = input.element_bytes == 1 ? kernels.bytes.pool
                                                         : kernels.floats.pool](const Work& work) {
    PoolCall call = whole;
    const Region part = work.region(output.blocks(), output.pixels, by_pixels);
    call.windows += part.first;
    call.pixels = part.end - part.first;
    for (int64_t block = part.first_block; block < part.end_block; ++block) {
      call.input = work[input.buffer] + block * input.block_bytes;
      call.output =
          work[output.buffer] + block * output.block_bytes + part.first * output.pixel_bytes();
      kernel(call);
    }
  };
  const bool is_shared =
      planner.threads_for(output.pixels * output.blocks() * window.taps() * 2) > 1;
  planner.add({{"pool"}, run, is_shared}, {input.buffer, output.buffer});
  planner.complete({index}, takes_max ? requantized(planner, node, 0, output) : output);
  return true;
}

}  // namespace

Epilogue sum_epilogue(Planner& planner, const Node& node, Reduction reduction, int64_t count) {
  const Value& input = planner.graph[node.inputs[0]];
  if (input.is_quantized()) {
    const ByteChannel channel{pooling_requantization(planner.graph, node, count),
                              count * zero_byte(input)};
    return byte_epilogue(planner.kernels, {&channel, 1}, planner.constants());
  }
  const float factor = reduction == Reduction::kMean ? 1 / static_cast<float>(count) : 1;
  return float_epilogue(planner.kernels, {&factor, 1}, node.clamp, planner.constants());
}

bool lower_pool(Planner& planner, int index) {
  const Node& node = planner.graph.nodes[index];
  const Pool& pool = *node.as<Pool>();
  return pool.window.layout == Layout::kChannelsLast &&
         lower_window(planner, index, pool.reduction, pool.window,
                      ImageShape::of(planner.graph[node.inputs[0]].shape));
}

bool lower_reduce(Planner& planner, int index) {
  const Node& node = planner.graph.nodes[index];
  const Reduce& reduce = *node.as<Reduce>();
  const Shape& shape = planner.graph[node.inputs[0]].shape;
  // Neighbouring axes before the channels are the height of a window.
  if (reduce.axes.empty()) return false;
  const size_t first = reduce.axes.front();
  const size_t end = reduce.axes.back() + 1;
  if (end == shape.size() || end - first != reduce.axes.size() ||
      reduce.reduction == Reduction::kMin)
    return lower_row_reduction(planner, index);
  const ImageShape image{extent(shape, 0, first), extent(shape, first, end),
                         extent(shape, end, shape.size() - 1), shape.back()};
  if (image.width == 1) {
    return lower_window(planner, index, reduce.reduction, {.x = {image.height}},
                        {image.batch, 1, image.height, image.channels});
  }
  return lower_window(planner, index, reduce.reduction, {.y = {image.height}}, image);
}

}  // namespace dunnock::cpu
