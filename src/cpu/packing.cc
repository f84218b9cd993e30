#include "cpu/packing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "graph/integer_forms.h"

namespace dunnock::cpu {
namespace {

constexpr int kWordBytes = 4;

/// How many int8 values it takes to sum to the largest weight, once its zero point is taken off.
int rounds_needed(const Value& weights) {
  int rounds = 1;
  for (const double step : steps_of(*weights.constant, weights.encoding)) {
    rounds = std::max(rounds, static_cast<int>(std::ceil(step / (step > 0 ? INT8_MAX : INT8_MIN))));
  }
  return rounds;
}

uint8_t share_of_round(int32_t weight, int round) {
  for (int i = 0; i < round; ++i) weight -= std::clamp(weight, INT8_MIN, INT8_MAX);
  return static_cast<uint8_t>(std::clamp(weight, INT8_MIN, INT8_MAX));
}

bool is_plain_square(const Slide& slide, const Slide& other) {
  return slide.size == other.size && slide.stride == other.stride && slide.dilation == 1 &&
         std::max(slide.pad_before, slide.pad_after) < slide.size;
}

}  // namespace

/// What one step reads: a float, or four bytes.
struct Layer::Word {
  struct Element {
    int32_t tap = -1;
    int32_t group = 0;
    int32_t index_in_group = 0;
  };

  int32_t offset;
  std::array<Element, kWordBytes> elements;
  /// Where a channel's weights hold this word just as it is packed, in bytes; or -1.
  int64_t whole_at = -1;
};

std::vector<Panel> even_panels(int64_t blocks, PanelSizes sizes) {
  const int64_t count =
      std::min(blocks, round_up(ceil_div(blocks, sizes.most_blocks), sizes.shares));
  std::vector<Panel> panels(count);
  for (int64_t i = 0; i < count; ++i) {
    panels[i].first_block = static_cast<int32_t>(blocks * i / count);
    panels[i].blocks = static_cast<int32_t>(blocks * (i + 1) / count) - panels[i].first_block;
  }
  return panels;
}

std::vector<Panel> bare_panels(const Kernels& kernels, const Stored& source, int64_t depth,
                               int64_t blocks, ConstantPool& pool, int shares) {
  const int64_t per_word = kWordBytes / source.element_bytes;
  const std::span<int32_t> offsets = pool.allocate<int32_t>(ceil_div(depth, per_word));
  for (int64_t step = 0; step < std::ssize(offsets); ++step)
    offsets[step] = static_cast<int32_t>(source.offset(0, step * per_word));
  const float no_bias = 0;
  const Epilogue* epilogues = pool.keep(
      std::vector(kernels.panel_blocks, float_epilogue(kernels, {&no_bias, 1}, {}, pool)));
  std::vector<Panel> panels = even_panels(blocks, {kernels.panel_blocks, shares});
  for (Panel& panel : panels) {
    panel.steps = static_cast<int32_t>(offsets.size());
    panel.epilogues = epilogues;
    panel.offsets = offsets.data();
  }
  return panels;
}

const int32_t* offsets_in_order(int64_t pixels, int64_t pixel_bytes, ConstantPool& pool) {
  const std::span<int32_t> offsets = pool.allocate<int32_t>(round_up(pixels, kPixelGroup));
  for (int64_t i = 0; i < pixels; ++i) offsets[i] = static_cast<int32_t>(i * pixel_bytes);
  return offsets.data();
}

std::optional<Layer> Layer::of(const Graph& graph, const Node& node, LiveLayer* live) {
  const Value& input = graph[node.inputs[0]];
  const Value& weights = graph[node.inputs[1]];
  const Value& bias = graph[node.inputs[2]];
  const Value& output = graph[node.output];
  if (input.is_constant()) return std::nullopt;
  Layer layer;
  layer.clamp = node.clamp;
  layer.is_quantized = output.is_quantized();
  layer.input_zero_byte = zero_byte(input);
  if (const Conv* conv = node.as<Conv>()) {
    if (conv->window.layout != Layout::kChannelsLast) return std::nullopt;
    layer.window = conv->window;
    layer.groups = conv->groups;
    layer.input = ImageShape::of(input.shape);
  } else {
    layer.input = {1, 1, input.size() / input.shape.back(), input.shape.back()};
  }
  layer.output = layer.window.output(layer.input, weights.shape[0]);

  layer.weights_ = weights.constant;
  if (!layer.is_quantized) {
    if (weights.encoding != Encoding{})
      layer.weights_ = std::make_shared<Tensor>(dequantized(*weights.constant, weights.encoding));
    layer.float_biases_ = dequantized(*bias.constant, bias.encoding);
    return layer;
  }
  if (weights.encoding.dtype != DType::kInt8) return std::nullopt;
  layer.weight_encoding_ = weights.encoding;
  const std::vector<int32_t>& zero_points = weights.encoding.zero_points;
  layer.has_weight_zero_points_ =
      std::count(zero_points.begin(), zero_points.end(), 0) != std::ssize(zero_points);
  if (layer.has_weight_zero_points_) layer.rounds_ = rounds_needed(weights);
  layer.live_ = live;
  // 255 steps are 127 + 127 + 1.
  if (layer.has_weight_zero_points_ && layer.weights_change()) layer.rounds_ = live->rounds = 3;
  layer.requantizations_ =
      live != nullptr ? live->requantizations : channel_requantizations(graph, node);
  if (!std::all_of(layer.requantizations_.begin(), layer.requantizations_.end(), fits_int32))
    return std::nullopt;
  return layer;
}

bool Layer::is_depthwise() const {
  return groups > 1 && groups == input.channels && groups == output.channels;
}

bool Layer::has_depthwise_kernel() const {
  const Slide& y = window.y;
  return is_depthwise() && rounds_ == 1 && is_plain_square(y, window.x) &&
         is_plain_square(window.x, y) && (y.size == 3 || y.size == 5 || y.size == 7) &&
         y.stride <= 2;
}

int32_t Layer::weight(int64_t channel, int64_t tap, int64_t input_index) const {
  const int64_t at = (channel * window.taps() + tap) * weights_->shape().back() + input_index;
  const std::byte* data = weights_->bytes().data();
  if (!is_quantized) return std::bit_cast<int32_t>(reinterpret_cast<const float*>(data)[at]);
  return static_cast<int8_t>(data[at]) - weight_encoding_.zero_point(channel);
}

std::vector<Layer::Word> Layer::words(const Stored& source, int64_t source_width, Reading reading,
                                      int64_t first_channel, int64_t end_channel) const {
  std::vector<std::pair<int64_t, Word::Element>> elements;
  for (int64_t tap = 0; tap < window.taps(); ++tap) {
    const int64_t pixel = tap / window.x.size * window.y.dilation * source_width +
                          tap % window.x.size * window.x.dilation;
    for (int64_t channel = first_channel; channel < end_channel; ++channel) {
      elements.push_back({source.offset(pixel, channel),
                          {static_cast<int32_t>(tap), static_cast<int32_t>(channel / depth()),
                           static_cast<int32_t>(channel % depth())}});
    }
  }
  std::sort(elements.begin(), elements.end(),
            [](const auto& a, const auto& b) { return a.first < b.first; });

  // A word takes whichever bytes lie side by side: channels of a pixel, or pixels of a row.
  const int64_t width = reading == Reading::kLanes ? 1 : kWordBytes;
  std::vector<Word> words;
  for (const auto& [offset, element] : elements) {
    if (words.empty() || offset >= words.back().offset + width)
      words.push_back({static_cast<int32_t>(offset)});
    words.back().elements[offset - words.back().offset] = element;
  }
  if (has_weight_zero_points_ || groups > 1) return words;
  for (Word& word : words) {
    const auto index = [&](int i) {
      return word.elements[i].tap * depth() + word.elements[i].index_in_group;
    };
    const auto follows = [&](int i) {
      return word.elements[i].tap >= 0 && index(i) == index(0) + i;
    };
    if (!is_quantized || (follows(1) && follows(2) && follows(3)))
      word.whole_at = index(0) * source.element_bytes;
  }
  return words;
}

uint32_t Layer::word_weights(const Word& word, int64_t channel, int64_t group, int round) const {
  uint32_t packed = 0;
  for (int i = 0; i < (is_quantized ? kWordBytes : 1); ++i) {
    const Word::Element& element = word.elements[i];
    if (element.tap < 0 || element.group != group) continue;
    const int32_t value = weight(channel, element.tap, element.index_in_group);
    packed |= is_quantized ? uint32_t{share_of_round(value, round)} << (8 * i) : value;
  }
  return packed;
}

const Epilogue* Layer::pack_epilogues(const Kernels& kernels, int64_t first_block, int64_t blocks,
                                      ConstantPool& pool, int64_t block_channels) const {
  if (block_channels == 0) block_channels = kernels.lanes;
  const std::span<Epilogue> epilogues = pool.allocate<Epilogue>(blocks);
  for (int64_t block = 0; block < blocks; ++block) {
    // Lanes past the last channel repeat it.
    std::vector<int64_t> numbers(block_channels);
    for (int64_t i = 0; i < block_channels; ++i)
      numbers[i] = std::min((first_block + block) * block_channels + i, output.channels - 1);
    if (!is_quantized) {
      std::vector<float> biases(numbers.size());
      for (size_t i = 0; i < numbers.size(); ++i)
        biases[i] = float_biases_.values<float>()[numbers[i]];
      epilogues[block] = float_epilogue(kernels, biases, clamp, pool);
      continue;
    }
    std::vector<ByteChannel> channels;
    const int64_t length = window.taps() * depth();
    for (const int64_t channel : numbers) {
      const std::span<const int8_t> codes =
          weights_->values<int8_t>().subspan(channel * length, length);
      const auto total =
          static_cast<int32_t>(std::accumulate(codes.begin(), codes.end(), uint32_t{0}) -
                               length * weight_encoding_.zero_point(channel));
      channels.push_back(
          {requantizations_[channel], int64_t{total} * (input_zero_byte - kernels.byte_offset)});
    }
    epilogues[block] = byte_epilogue(kernels, channels, pool);
    if (live_ != nullptr)
      live_->biases.push_back(
          reinterpret_cast<uint32_t*>(const_cast<std::byte*>(epilogues[block].vectors)));
  }
  return epilogues.data();
}

std::vector<Panel> Layer::pack_panels(const Kernels& kernels, Reading reading, PanelSizes sizes,
                                      const Stored& source, int64_t source_width,
                                      ConstantPool& pool) const {
  const int64_t step_words =
      reading == Reading::kTwoWordsInOrder || reading == Reading::kTwoWords ? 2 : 1;
  const int64_t block_channels = kernels.lanes / step_words;
  const int64_t group_outputs = output.channels / groups;
  const size_t row_bytes = weights_->bytes().size() / output.channels;
  std::vector<Panel> panels = even_panels(ceil_div(output.channels, block_channels), sizes);
  std::vector<Word> panel_words;
  std::vector<uint32_t> weights;
  for (Panel& panel : panels) {
    const int64_t width = panel.blocks * kernels.lanes;
    const int64_t first = panel.first_block * block_channels;
    const int64_t end = std::min(first + panel.blocks * block_channels, output.channels);
    if (reading == Reading::kLanes) {
      panel_words = words(source, source_width, reading, first, first + 1);
    } else if (groups > 1 || first == 0) {
      panel_words = words(source, source_width, reading, first / group_outputs * depth(),
                          ceil_div(end, group_outputs) * depth());
    }

    weights.assign(ceil_div(std::ssize(panel_words), step_words) * rounds_ * width, 0);
    for (size_t i = 0; i < panel_words.size(); ++i) {
      const Word& word = panel_words[i];
      uint32_t* to =
          &weights[step_words == 1 ? i * rounds_ * width : i / 2 * rounds_ * width + i % 2];
      if (word.whole_at >= 0) {
        const std::byte* from = &weights_->bytes()[first * row_bytes + word.whole_at];
        for (int64_t lane = 0; lane < end - first; ++lane)
          std::memcpy(to + lane * step_words, from + lane * row_bytes, kWordBytes);
        continue;
      }
      for (int64_t channel = first; channel < end; ++channel, to += step_words) {
        const int64_t group = reading == Reading::kLanes ? first : channel / group_outputs;
        for (int round = 0; round < rounds_; ++round)
          to[round * width] = word_weights(word, channel, group, round);
      }
    }
    // Steps with no weight are dropped, bar the one that the kernel's loop needs.
    std::vector<int32_t> offsets;
    for (size_t step = 0; step < weights.size() / width; ++step) {
      const auto row = std::span(weights).subspan(step * width, width);
      if (step > 0 && !weights_change() &&
          std::all_of(row.begin(), row.end(), [](uint32_t word) { return word == 0; }))
        continue;
      if (offsets.size() < step)
        std::copy(row.begin(), row.end(), &weights[offsets.size() * width]);
      offsets.push_back(panel_words[step / rounds_ * step_words].offset);
    }
    weights.resize(offsets.size() * width);
    panel.steps = static_cast<int32_t>(offsets.size());
    panel.epilogues =
        pack_epilogues(kernels, panel.first_block, panel.blocks, pool, block_channels);
    panel.offsets = pool.keep(offsets);
    panel.weights = reinterpret_cast<const std::byte*>(pool.keep(weights));
    if (weights_change()) note_places(panel, panel_words, kernels.lanes);
  }
  return panels;
}

void Layer::note_places(const Panel& panel, const std::vector<Word>& words, int64_t lanes) const {
  const int64_t inputs = is_depthwise() ? 1 : input.channels;
  const auto step_bytes = static_cast<int32_t>(panel.blocks * lanes * kWordBytes);
  live_->places.resize(ceil_div(output.channels, lanes) * window.taps() * inputs);
  for (int64_t block = 0; block < panel.blocks; ++block) {
    std::byte* packed = const_cast<std::byte*>(panel.weights) + block * lanes * kWordBytes;
    for (const Word& word : words) {
      for (int byte = 0; byte < kWordBytes; ++byte) {
        const Word::Element& element = word.elements[byte];
        if (element.tap < 0) continue;
        const int64_t vector = (panel.first_block + block) * window.taps() + element.tap;
        const int64_t channel = element.group * depth() + element.index_in_group;
        live_->places[vector * inputs + channel % inputs] = {packed, byte, step_bytes};
      }
      packed += rounds_ * step_bytes;
    }
  }
}

DepthwiseCall Layer::pack_depthwise(const Kernels& kernels, ConstantPool& pool) const {
  const auto size = static_cast<int>(window.x.size);
  const auto stride = static_cast<int>(window.x.stride);
  const int64_t blocks = ceil_div(output.channels, kernels.lanes);
  const int tap_groups = is_quantized ? ceil_div(size, kWordBytes) : size;
  const std::span<uint32_t> weights =
      pool.allocate<uint32_t>(blocks * size * tap_groups * kernels.lanes);
  for (int64_t channel = 0; channel < output.channels; ++channel) {
    for (int tap = 0; tap < size * size; ++tap) {
      const int kx = tap % size;
      const int group = is_quantized ? kx / kWordBytes : kx;
      const int64_t vector = (channel / kernels.lanes * size + tap / size) * tap_groups + group;
      const int32_t value = weight(channel, tap, 0);
      const int byte = kx - group * second_word_tap(size, stride);
      uint32_t& word = weights[vector * kernels.lanes + channel % kernels.lanes];
      word |= is_quantized ? uint32_t{static_cast<uint8_t>(value)} << (8 * byte) : value;
      if (weights_change() && channel % kernels.lanes == 0)
        live_->places.push_back({reinterpret_cast<std::byte*>(&word), byte});
    }
  }
  const int64_t pixel_bytes = kernels.lanes * (is_quantized ? 1 : sizeof(float));
  const std::span<std::byte> padding =
      pool.allocate<std::byte>((input.width + 2 * kPaddingPixels) * pixel_bytes);
  std::fill(padding.begin(), padding.end(), static_cast<std::byte>(input_zero_byte));
  return {.size = size,
          .stride = stride,
          .pad_top = static_cast<int32_t>(window.y.pad_before),
          .pad_left = static_cast<int32_t>(window.x.pad_before),
          .blocks = static_cast<int32_t>(blocks),
          .weights = std::as_bytes(weights).data(),
          .weight_block_bytes = static_cast<int64_t>(weights.size_bytes()) / blocks,
          .epilogues = pack_epilogues(kernels, 0, blocks, pool),
          .padding = &padding[kPaddingPixels * pixel_bytes],
          .input_height = static_cast<int32_t>(input.height),
          .input_width = static_cast<int32_t>(input.width),
          .end_row = static_cast<int32_t>(output.height),
          .output_width = static_cast<int32_t>(output.width)};
}

}  // namespace dunnock::cpu
