// Pools, means and softmax.
#include <algorithm>
#include <map>
#include <numeric>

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

bool lower_window(Planner& planner, int index, Reduction reduction, const Window& window,
                  const ImageShape& image) {
  constexpr int64_t kMostBytesInOneSum = INT32_MAX / 255;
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
  const auto run = [=, kernel = input.element_bytes == 1 ? kernels.bytes.pool
                                                         : kernels.floats.pool](const Work& work) {
    PoolCall call = whole;
    const auto [first, end] = work.share(input.blocks());
    for (int64_t block = first; block < end; ++block) {
      call.input = work[input.buffer] + block * input.block_bytes;
      call.output = work[output.buffer] + block * output.block_bytes;
      kernel(call);
    }
  };
  const bool is_shared =
      planner.threads_for(output.pixels * output.blocks() * window.taps() * 2) > 1;
  planner.add({{"pool"}, run, is_shared}, {input.buffer, output.buffer});
  planner.complete({index}, takes_max ? requantized(planner, node, 0, output) : output);
  return true;
}

bool lower_channel_sum(Planner& planner, int index) {
  const Node& node = planner.graph.nodes[index];
  const Reduction reduction = node.as<Reduce>()->reduction;
  if (planner.graph[node.output].is_quantized() || reduction == Reduction::kMax ||
      reduction == Reduction::kMin)
    return false;
  const Stored input = planner.read(node.inputs[0], Arrangement::kBlocked);
  const Stored output = planner.create(node.output, Arrangement::kBlocked);
  const float factor = reduction == Reduction::kMean ? 1 / static_cast<float>(input.channels) : 1;
  const auto run = [=, kernel = planner.kernels.sum_channels](const Work& work) {
    kernel(work[input.buffer], input.block_bytes, input.channels, input.pixels, factor,
           work[output.buffer]);
  };
  planner.add({{"sum"}, run}, {input.buffer, output.buffer});
  planner.complete({index}, requantized(planner, node, 0, output));
  return true;
}

void float_softmax(const Kernels& kernels, const float* input, float* output, int64_t rows,
                   int64_t count, int64_t stride) {
  if (stride == 1) return kernels.softmax_rows(input, output, rows, count);
  const auto for_each_row = [&](auto visit) {
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t first = row / stride * count * stride + row % stride;
      visit(first, first + count * stride);
    }
  };
  for_each_row([&](int64_t first, int64_t end) {
    float largest = input[first];
    for (int64_t i = first; i < end; i += stride) largest = std::max(largest, input[i]);
    for (int64_t i = first; i < end; i += stride) output[i] = input[i] - largest;
  });
  kernels.float_unary(FloatUnary::kExp, {.min = Clamp{}.min, .max = Clamp{}.max}, output, output,
                      rows * count);
  for_each_row([&](int64_t first, int64_t end) {
    double total = 0;
    for (int64_t i = first; i < end; i += stride) total += output[i];
    const auto share = static_cast<float>(1 / total);
    for (int64_t i = first; i < end; i += stride) output[i] *= share;
  });
}

}  // namespace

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
  if (first + 1 == shape.size()) return lower_channel_sum(planner, index);
  if (end == shape.size() || end - first != reduce.axes.size()) return false;
  const ImageShape image{extent(shape, 0, first), extent(shape, first, end),
                         extent(shape, end, shape.size() - 1), shape.back()};
  if (image.width == 1) {
    return lower_window(planner, index, reduce.reduction, {.x = {image.height}},
                        {image.batch, 1, image.height, image.channels});
  }
  return lower_window(planner, index, reduce.reduction, {.y = {image.height}}, image);
}

bool lower_softmax(Planner& planner, int index) {
  const Node& node = planner.graph.nodes[index];
  if (!node.clamp.is_open()) return false;
  const Value& value = planner.graph[node.inputs[0]];
  const int axis = node.as<Softmax>()->axis;
  const int64_t size = value.size();
  const int64_t count = value.shape[axis];
  const int64_t stride = extent(value.shape, axis + 1, value.shape.size());
  const BufferId input = planner.read(node.inputs[0], Arrangement::kPlain, Access::kExact).buffer;
  const Stored output = planner.create(node.output, Arrangement::kPlain);

  Step step{{"softmax"}};
  const Kernels* kernels = &planner.kernels;
  if (value.is_quantized()) {
    step.run = [=, table = softmax_table(value.encoding, planner.graph[node.output].encoding)](
                   const Work& work) {
      auto* bytes = work.as<uint8_t>(output.buffer);
      kernels->flip_sign(work.as<uint8_t>(input), bytes, size);
      for (int64_t row = 0; row < size / count; ++row) {
        int8_t* codes =
            work.as<int8_t>(output.buffer) + row / stride * count * stride + row % stride;
        // With a known stride, the compiler vectorizes what it can.
        stride == 1 ? firmware::softmax(table, codes, codes, count, 1)
                    : firmware::softmax(table, codes, codes, count, stride);
      }
      kernels->flip_sign(bytes, bytes, size);
    };
  } else {
    step.run = [=](const Work& work) {
      float_softmax(*kernels, work.as<float>(input), work.as<float>(output.buffer), size / count,
                    count, stride);
    };
  }
  planner.add(std::move(step), {input, output.buffer});
  planner.complete({index}, output);
  return true;
}

}  // namespace dunnock::cpu
