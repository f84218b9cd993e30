// Products of two activations. The right one is packed on each run as a layer's weights are once.
#include <algorithm>
#include <bit>

#include "cpu/lowering.h"
#include "cpu/packing.h"
#include "graph/integer_forms.h"

namespace dunnock::cpu {
namespace {

/// Floats add up this many products of bytes with no rounding.
constexpr int64_t kMostExactProducts = (1 << 24) / (255 * 255);

/// A plain float input. A quantized one comes as code - zero point.
BufferId read_factors(Planner& planner, ValueId id, bool is_quantized) {
  Value value = planner.graph[id];
  if (value.is_constant() && !is_quantized) {
    value.constant = std::make_shared<Tensor>(dequantized(*value.constant, value.encoding));
    value.encoding = {};
    return planner.constant(value, Arrangement::kPlain).buffer;
  }
  const BufferId stored = planner.read(id, Arrangement::kPlain).buffer;
  if (!is_quantized) return stored;
  const BufferId steps = planner.scratch(value.size() * 4);
  const auto run = [=, kernel = planner.kernels.dequantize, count = value.size(),
                    zero = zero_byte(value)](const Work& work) {
    kernel(work.as<uint8_t>(stored), work.as<float>(steps), count, 1, zero);
  };
  planner.add({{"dequantize"}, run}, {stored, steps});
  return steps;
}

/// For each matrix of the output, where the input's begins, in bytes.
std::vector<int64_t> matrix_offsets(const Shape& input, const Shape& output) {
  std::vector<int64_t> offsets;
  StridedView::broadcast({input.begin(), input.end() - 2}, {output.begin(), output.end() - 2})
      .for_each([&](int64_t, int64_t matrix) {
        offsets.push_back(matrix * extent(input, input.size() - 2, input.size()) * 4);
      });
  return offsets;
}

Stored requantize_sums(Planner& planner, const Node& node, const Stored& sums, int64_t depth) {
  ByteChannel channel{product_requantization(planner.graph, node)};
  channel.requantization.least_sum *= depth;
  channel.requantization.greatest_sum *= depth;
  const Epilogue epilogue = byte_epilogue(planner.kernels, {&channel, 1}, planner.constants());
  const Stored output = planner.create(node.output, Arrangement::kBlocked);
  const auto run = [=, finish = planner.kernels.finish](const Work& work) {
    const int32_t bias = *reinterpret_cast<const int32_t*>(epilogue.vectors);
    for (int64_t block = 0; block < sums.blocks(); ++block) {
      auto* words = reinterpret_cast<int32_t*>(work[sums.buffer] + block * sums.block_bytes);
      for (int64_t i = 0; i < sums.pixels * sums.block_channels; ++i) {
        words[i] = static_cast<int32_t>(std::bit_cast<float>(words[i])) + bias;
      }
      finish(epilogue, words, work[output.buffer] + block * output.block_bytes,
             static_cast<int>(sums.pixels));
    }
  };
  planner.add({{"requantize"}, run}, {sums.buffer, output.buffer});
  return output;
}

}  // namespace

bool lower_matmul(Planner& planner, int index) {
  const Graph& graph = planner.graph;
  const Kernels& kernels = planner.kernels;
  const Node& node = graph.nodes[index];
  const Value& left = graph[node.inputs[0]];
  const Value& right = graph[node.inputs[1]];
  const Shape& shape = graph[node.output].shape;
  const int64_t rows = shape[shape.size() - 2];
  const int64_t columns = shape.back();
  const int64_t depth = left.shape.back();
  const bool is_quantized = graph[node.output].is_quantized();
  if (is_quantized && (depth > kMostExactProducts || !is_flipped(left) || !is_flipped(right)))
    return false;

  const BufferId a = read_factors(planner, node.inputs[0], is_quantized);
  const BufferId b = read_factors(planner, node.inputs[1], is_quantized);
  // The last matrix may end with a whole group of pixels too.
  const int64_t pixels = element_count(shape) / columns;
  Stored sums = planner.create({.shape = {pixels == 1 ? 1 : pixels + kPixelGroup, columns}},
                               Arrangement::kBlocked);
  sums.pixels = pixels;
  const int64_t vector_bytes = sums.pixel_bytes();
  const int threads = planner.threads_for(pixels * sums.blocks() * depth);
  const int64_t panel_bytes = depth * kernels.panel_blocks * vector_bytes;
  const BufferId packed = planner.scratch(threads * panel_bytes);

  const Stored row{.element_bytes = sizeof(float), .block_channels = depth};
  const std::vector<Panel> panels =
      bare_panels(kernels, row, depth, sums.blocks(), planner.constants());
  std::vector<int32_t> row_offsets(rows + kPixelGroup);
  for (int64_t i = 0; i < std::ssize(row_offsets); ++i)
    row_offsets[i] = static_cast<int32_t>(std::min(i, rows - 1) * row.pixel_bytes());
  std::vector<Copies> packings;
  for (const Panel& panel : panels) {
    const int64_t first = panel.first_block * vector_bytes;
    const int64_t width = panel.blocks * vector_bytes;
    packings.push_back(
        {{first, 0, std::min(width, columns * 4 - first), depth, columns * 4, width}});
  }

  const auto run = [=, conv = kernels.floats.conv, lefts = matrix_offsets(left.shape, shape),
                    rights = matrix_offsets(right.shape, shape)](const Work& work) {
    std::byte* weights = work[packed] + work.thread * panel_bytes;
    // A matrix overruns the next, so one thread does all matrices of a panel, in order.
    const auto [first, end] = work.share(std::ssize(panels));
    for (int64_t i = first; i < end; ++i) {
      Panel panel = panels[i];
      panel.weights = weights;
      if (is_quantized) std::fill_n(weights, panel_bytes, std::byte{0});
      for (size_t matrix = 0; matrix < lefts.size(); ++matrix) {
        run_copies(packings[i], work[b] + rights[matrix], weights);
        conv({&panel, Reading::kWord, work[a] + lefts[matrix], row_offsets.data(), rows,
              work[sums.buffer] + panel.first_block * sums.block_bytes +
                  matrix * rows * vector_bytes,
              sums.block_bytes});
      }
    }
  };
  planner.add({{"matmul"}, run, threads > 1}, {a, b, packed, sums.buffer});
  planner.complete({index}, is_quantized ? requantize_sums(planner, node, sums, depth)
                                         : requantized(planner, node, 0, sums));
  return true;
}

}  // namespace dunnock::cpu
