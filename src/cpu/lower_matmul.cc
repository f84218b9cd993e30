// Products of two activations. The right one is packed on each run as a layer's weights are once.
// Codes are multiplied as int16, because less their zero point they pass int8.
#include <algorithm>

#include "cpu/lowering.h"
#include "cpu/packing.h"
#include "graph/integer_forms.h"

namespace dunnock::cpu {
namespace {

constexpr int64_t kMostProductsInOneSum = INT32_MAX / (2 * 255 * 255);

/// An input, blocked. A float product may have a constant of any encoding.
Stored read_factors(Planner& planner, ValueId id, bool is_quantized) {
  Value value = planner.graph[id];
  if (!value.is_constant() || is_quantized) return planner.read(id, Arrangement::kBlocked);
  value.constant = std::make_shared<Tensor>(dequantized(*value.constant, value.encoding));
  value.encoding = {};
  return planner.constant(value, Arrangement::kBlocked);
}

void widen_steps(const uint8_t* __restrict bytes, int16_t* __restrict steps, int64_t count,
                 int32_t zero) {
  for (int64_t i = 0; i < count; ++i) steps[i] = static_cast<int16_t>(bytes[i] - zero);
}

Stored widened(Planner& planner, const Stored& bytes, int32_t zero) {
  Stored steps = bytes;
  steps.element_bytes = sizeof(int16_t);
  steps.block_bytes *= steps.element_bytes;
  steps.buffer = planner.scratch(steps.bytes());
  const auto run = [=](const Work& work) {
    widen_steps(work.as<uint8_t>(bytes.buffer), work.as<int16_t>(steps.buffer), bytes.bytes(),
                zero);
  };
  planner.add({{"widen"}, run}, {bytes.buffer, steps.buffer});
  return steps;
}

/// Makes a word of each lane of two rows, `count` times. With the lanes known, it vectorizes.
template <int kLanes = kMaxLanes>
void pair_rows(const uint8_t* __restrict rows, int lanes, int64_t count, int32_t zero,
               int16_t* __restrict words, int64_t step) {
  if constexpr (kLanes > 4) {
    if (lanes < kLanes) return pair_rows<kLanes / 2>(rows, lanes, count, zero, words, step);
  }
  for (int64_t i = 0; i < count; ++i, rows += 2 * kLanes, words += step) {
    for (int lane = 0; lane < kLanes; ++lane) {
      words[2 * lane] = static_cast<int16_t>(rows[lane] - zero);
      words[2 * lane + 1] = static_cast<int16_t>(rows[kLanes + lane] - zero);
    }
  }
}

/// For each matrix of the output, the pixel at which the input's begins.
std::vector<int64_t> first_pixels(const Shape& input, const Shape& output) {
  std::vector<int64_t> pixels;
  StridedView::broadcast({input.begin(), input.end() - 2}, {output.begin(), output.end() - 2})
      .for_each(
          [&](int64_t, int64_t matrix) { pixels.push_back(matrix * input[input.size() - 2]); });
  return pixels;
}

struct MatrixProduct {
  const Kernels* kernels;
  Stored left;
  Stored right;
  Stored output;
  int64_t rows;
  std::vector<int64_t> left_pixels;
  std::vector<int64_t> right_pixels;
  std::vector<Panel> panels;
  /// For each thread, one panel's weights and then its int32 sums.
  BufferId scratch;
  int64_t weight_bytes;
  int64_t sum_block_bytes;
  // For codes.
  int32_t right_zero;
  const int32_t* row_offsets;
  Epilogue epilogue;

  int64_t thread_bytes() const { return weight_bytes + kernels->panel_blocks * sum_block_bytes; }

  void pack(const std::byte* from, const Panel& panel, std::byte* weights) const {
    const int64_t vector = kernels->lanes * 4;
    for (int64_t block = 0; block < panel.blocks; ++block, from += right.block_bytes) {
      if (right.element_bytes > 1) {
        const Copy copy{0, block * vector, vector, panel.steps, vector, panel.blocks * vector};
        run_copies({&copy, 1}, from, weights);
        continue;
      }
      auto* words = reinterpret_cast<int16_t*>(weights + block * vector);
      const int64_t step = panel.blocks * vector / 2;
      pair_rows(reinterpret_cast<const uint8_t*>(from), kernels->lanes, panel.steps, right_zero,
                words, step);
      for (int lane = 0; left.channels % 2 == 1 && lane < kernels->lanes; ++lane)
        words[(panel.steps - 1) * step + 2 * lane + 1] = 0;
    }
  }

  void run_panel(const Work& work, Panel panel) const {
    std::byte* weights = work[scratch] + work.thread * thread_bytes();
    std::byte* sums = weights + weight_bytes;
    panel.weights = weights;
    for (size_t matrix = 0; matrix < left_pixels.size(); ++matrix) {
      const int64_t channel = int64_t{panel.first_block} * kernels->lanes;
      pack(work[right.buffer] + right.offset(right_pixels[matrix], channel), panel, weights);
      std::byte* to =
          work[output.buffer] + output.offset(static_cast<int64_t>(matrix) * rows, channel);
      const std::byte* input = work[left.buffer] + left.offset(left_pixels[matrix], 0);
      if (output.element_bytes > 1) {
        kernels->floats.conv(
            {&panel, Reading::kWordInOrder, input, nullptr, rows, to, output.block_bytes});
        continue;
      }
      kernels->products({panel, Reading::kWord, input, row_offsets, rows, sums, sum_block_bytes});
      for (int64_t block = 0; block < panel.blocks; ++block) {
        kernels->finish(epilogue, reinterpret_cast<int32_t*>(sums + block * sum_block_bytes),
                        to + block * output.block_bytes, static_cast<int>(rows));
      }
    }
  }
};

}  // namespace

bool lower_matmul(Planner& planner, int index) {
  const Graph& graph = planner.graph;
  const Kernels& kernels = planner.kernels;
  const Node& node = graph.nodes[index];
  const Value& left = graph[node.inputs[0]];
  const Value& right = graph[node.inputs[1]];
  const Value& value = graph[node.output];
  const int64_t depth = left.shape.back();
  const bool is_quantized = value.is_quantized();
  if (is_quantized && (depth > kMostProductsInOneSum || !is_flipped(left) || !is_flipped(right)))
    return false;

  MatrixProduct step{.kernels = &kernels,
                     .left = read_factors(planner, node.inputs[0], is_quantized),
                     .right = read_factors(planner, node.inputs[1], is_quantized),
                     .rows = value.shape[value.shape.size() - 2],
                     .left_pixels = first_pixels(left.shape, value.shape),
                     .right_pixels = first_pixels(right.shape, value.shape)};
  // The last matrix may end with a whole group of pixels too.
  const int64_t pixels = value.size() / value.shape.back();
  step.output =
      planner.create({.shape = {pixels == 1 ? 1 : pixels + kPixelGroup, value.shape.back()},
                      .encoding = value.encoding},
                     Arrangement::kBlocked);
  step.output.pixels = pixels;
  const int64_t vector_bytes = kernels.lanes * 4;
  ConstantPool& pool = planner.constants();
  if (is_quantized) {
    step.left = widened(planner, step.left, zero_byte(left));
    step.right_zero = zero_byte(right);
    step.row_offsets = offsets_in_order(step.rows, step.left.pixel_bytes(), pool);
    ByteChannel channel{product_requantization(graph, node)};
    channel.requantization.least_sum *= depth;
    channel.requantization.greatest_sum *= depth;
    step.epilogue = byte_epilogue(kernels, {&channel, 1}, pool);
    step.sum_block_bytes = round_up(step.rows, kPixelGroup) * vector_bytes;
  } else {
    const float no_bias = 0;
    step.epilogue = float_epilogue(kernels, {&no_bias, 1}, node.clamp, pool);
  }
  step.panels = bare_panels(kernels, step.left, depth, step.output.blocks(), pool);
  const Epilogue* epilogues = pool.keep(std::vector(kernels.panel_blocks, step.epilogue));
  for (Panel& panel : step.panels) panel.epilogues = epilogues;
  step.weight_bytes = step.panels[0].steps * kernels.panel_blocks * vector_bytes;
  // A matrix overruns the next, so one thread does all matrices of a panel, in order.
  const int threads = pixels == 1 ? 1 : planner.threads_for(pixels * step.output.blocks() * depth);
  step.scratch = planner.scratch(threads * step.thread_bytes());

  const auto run = [=](const Work& work) {
    const auto [first, end] = work.share(std::ssize(step.panels));
    for (int64_t i = first; i < end; ++i) step.run_panel(work, step.panels[i]);
  };
  planner.add({{"matmul"}, run, threads > 1},
              {step.left.buffer, step.right.buffer, step.scratch, step.output.buffer});
  planner.complete({index}, step.output);
  return true;
}

}  // namespace dunnock::cpu
