// Dense layers and pointwise convolutions that read narrow weights as they are.
#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/compact_kernels.h"
#include "cpu/lowering.h"

namespace dunnock::cpu {
namespace {

/// Fewer int8 or float16 weights stay in the nearest caches even as floats.
constexpr int64_t kLeastCompactWeights = 1 << 15;
/// Fewer four-bit weights than this leave much of a tile empty, which only a few rows can afford.
constexpr int64_t kLeastWeightsForManyRows = 1 << 16;
constexpr int64_t kFewRows = 4;
constexpr int kGroupWords = kDigitGroup / 8;

bool multiplies_rows(const Node& node) {
  const Conv* conv = node.as<Conv>();
  return conv == nullptr ||
         (conv->groups == 1 && conv->window == Window{.layout = Layout::kChannelsLast});
}

/// Whether each group of the kernel's inputs has one scale.
bool has_nibble_form(const Value& weights) {
  const Encoding& encoding = weights.encoding;
  return encoding.is_four_bit && encoding.dtype == DType::kInt8 && encoding.has_blocks() &&
         encoding.axis + 1 == std::ssize(weights.shape) &&
         (encoding.block_size % kDigitGroup == 0 || encoding.block_size >= weights.shape.back());
}

int64_t most_compact_rows(const CompactKernels& kernels, const Value& weights) {
  if (has_nibble_form(weights)) {
    return weights.size() >= kLeastWeightsForManyRows
               ? kernels.most_nibble_rows
               : std::min(kernels.most_nibble_rows, kFewRows);
  }
  const Encoding& encoding = weights.encoding;
  const bool has_kernel =
      encoding.dtype == DType::kFloat16 ||
      (encoding.dtype == DType::kInt8 && encoding.is_quantized() && encoding.is_scaled_by_row());
  return has_kernel && weights.size() >= kLeastCompactWeights ? kernels.most_other_rows : 0;
}

/// The words of one output channel, `stride` apart.
void pack_nibble_row(const Value& weights, int64_t row, uint32_t* word, int64_t stride) {
  const Encoding& encoding = weights.encoding;
  const int64_t depth = weights.shape.back();
  const std::byte* codes = weights.constant->bytes().data() + row * depth;
  const int64_t first_block = row * ceil_div(depth, encoding.block_size);
  for (int64_t first = 0; first < depth; first += kDigitGroup) {
    uint32_t fours[kGroupWords][2] = {};
    std::memcpy(fours, codes + first, std::min<int64_t>(kDigitGroup, depth - first));
    for (const auto& [low, high] : fours) {
      *word = ((low & 0x0f0f0f0f) | (high & 0x0f0f0f0f) << 4) ^ 0x88888888;
      word += stride;
    }
    // A scale that came from float16 loses nothing here, and another under one part in a million.
    const int64_t block = first_block + first / encoding.block_size;
    *word = ((std::bit_cast<uint32_t>(encoding.scale(block)) + 8) & ~15U) |
            static_cast<uint32_t>(encoding.zero_point(block) + 8);
    word += stride;
  }
}

template <typename Element>
void pack_element_row(const Value& weights, int64_t row, Element* to, int64_t stride) {
  const int64_t depth = weights.shape.back();
  const auto* from =
      reinterpret_cast<const Element*>(weights.constant->bytes().data()) + row * depth;
  for (int64_t i = 0; i < depth; ++i) to[i * stride] = from[i];
}

/// A layer's constants, in panels of `width` output channels.
struct CompactLayer {
  CompactLayer(Planner& planner, const Node& node)
      : width(int64_t{planner.kernels.compact->panel_blocks} * planner.kernels.lanes) {
    const CompactKernels& kernels = *planner.kernels.compact;
    const Value& weights = planner.graph[node.inputs[1]];
    const Value& bias = planner.graph[node.inputs[2]];
    const int64_t depth = weights.shape.back();
    ConstantPool& pool = planner.constants();
    panels = ceil_div(weights.shape[0], width);
    if (has_nibble_form(weights)) {
      kernel = kernels.nibbles;
      pack(pool, weights, ceil_div<int64_t>(depth, kDigitGroup) * (kGroupWords + 1),
           pack_nibble_row);
    } else if (weights.is_quantized()) {
      kernel = kernels.bytes;
      pack(pool, weights, depth, pack_element_row<int8_t>);
    } else {
      kernel = kernels.halves;
      pack(pool, weights, depth, pack_element_row<uint16_t>);
    }
    biases = pool.allocate<float>(panels * width);
    scales = pool.allocate<float>(panels * width);
    zero_points = pool.allocate<int32_t>(panels * width);
    std::ranges::copy(dequantized(*bias.constant, bias.encoding).values<float>(), biases.begin());
    for (int64_t row = 0; kernel == kernels.bytes && row < weights.shape[0]; ++row) {
      scales[row] = weights.encoding.scale(row);
      zero_points[row] = weights.encoding.zero_point(row);
    }
  }

  template <typename Element>
  void pack(ConstantPool& pool, const Value& weights, int64_t row_elements,
            void (*pack_row)(const Value&, int64_t, Element*, int64_t)) {
    const std::span<Element> elements = pool.allocate<Element>(panels * width * row_elements);
    for (int64_t row = 0; row < weights.shape[0]; ++row)
      pack_row(weights, row, &elements[row / width * width * row_elements + row % width], width);
    packed = std::as_bytes(elements).data();
    panel_bytes = width * row_elements * static_cast<int64_t>(sizeof(Element));
  }

  int64_t width;
  int64_t panels;
  void (*kernel)(const CompactCall&);
  const std::byte* packed = nullptr;
  int64_t panel_bytes = 0;
  std::span<float> biases;
  std::span<float> scales;
  std::span<int32_t> zero_points;
};

/// A buffer with a row of the kernel's input every so many bytes.
struct CompactInput {
  BufferId buffer;
  int64_t row_bytes;
};

CompactInput read_as_digits(Planner& planner, ValueId id) {
  Stored source = planner.read(id, Arrangement::kAny);
  if (!source.is_plain()) source = planner.read(id, Arrangement::kBlocked);
  const int64_t groups = ceil_div<int64_t>(source.channels, kDigitGroup);
  const int64_t row_bytes = groups * static_cast<int64_t>(sizeof(DigitGroup));
  const BufferId digits = planner.scratch(source.pixels * row_bytes);
  const int64_t vector_bytes =
      source.is_plain() ? planner.kernels.lanes * source.element_bytes : source.block_bytes;
  const auto run = [=, split = planner.kernels.compact->split_digits](const Work& work) {
    for (int64_t row = 0; row < source.pixels; ++row) {
      split({work[source.buffer] + source.offset(row, 0), vector_bytes, source.channels},
            work.as<DigitGroup>(digits) + row * groups);
    }
  };
  planner.add({{"digits"}, run}, {source.buffer, digits});
  return {digits, row_bytes};
}

CompactInput read_as_floats(Planner& planner, ValueId id) {
  const Stored source = planner.read(id, Arrangement::kPlain, Access::kExact);
  return {source.buffer, source.channels * source.element_bytes};
}

}  // namespace

bool lower_compact_layer(Planner& planner, int index) {
  const Graph& graph = planner.graph;
  const Node& node = graph.nodes[index];
  const Value& weights = graph[node.inputs[1]];
  const int64_t depth = weights.shape.back();
  const int64_t rows = graph[node.output].size() / weights.shape[0];
  if (graph[node.output].is_quantized() || graph[node.inputs[0]].is_constant() ||
      !multiplies_rows(node) || rows > most_compact_rows(*planner.kernels.compact, weights))
    return false;

  const bool is_four_bit = has_nibble_form(weights);
  const CompactLayer layer(planner, node);
  const CompactInput input =
      (is_four_bit ? read_as_digits : read_as_floats)(planner, node.inputs[0]);
  const Stored output = planner.create(node.output, Arrangement::kBlocked);
  const auto run = [=, clamp = node.clamp](const Work& work) {
    work.for_each_part(layer.panels, rows, [&](int64_t panel, int64_t row) {
      const int64_t first = panel * layer.width;
      layer.kernel({work[input.buffer] + row * input.row_bytes, depth,
                    layer.packed + panel * layer.panel_bytes, &layer.biases[first],
                    &layer.scales[first], &layer.zero_points[first], clamp.min, clamp.max,
                    output.blocks() - first / output.block_channels,
                    work[output.buffer] + output.offset(row, first), output.block_bytes});
    });
  };
  const int threads = planner.threads_for(rows * weights.size() / planner.kernels.lanes);
  planner.add({{is_four_bit ? "int4" : "compact"}, run, threads > 1},
              {input.buffer, output.buffer});
  planner.complete({index}, output);
  return true;
}

}  // namespace dunnock::cpu
