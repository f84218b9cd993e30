// The sums of each operator's gradient rule.
#include <algorithm>
#include <cstring>

#include "cpu/packing.h"
#include "cpu/training/backward.h"

namespace dunnock::cpu {
namespace {

using training::LayerShape;

/// A layer's weights less their zero points.
class WeightSteps {
 public:
  WeightSteps(const Graph& graph, const Node& node)
      : layer_(graph, node),
        codes_(graph[node.inputs[1]].constant->values<int8_t>()),
        encoding_(graph[node.inputs[1]].encoding) {}

  /// As the low half of a word. It is 0 between channels of different groups.
  uint32_t at(int64_t output, int64_t tap, int64_t input) const {
    const int64_t in_group = input - output / layer_.group_outputs() * layer_.depth();
    if (output >= layer_.output.channels || in_group < 0 || in_group >= layer_.depth()) return 0;
    const int8_t code = codes_[(output * layer_.window.taps() + tap) * layer_.depth() + in_group];
    return static_cast<uint16_t>(code - encoding_.zero_point(output));
  }

 private:
  LayerShape layer_;
  std::span<const int8_t> codes_;
  const Encoding& encoding_;
};

/// The gradient with zeros between and around its pixels, in an image of this size. The transposed
/// convolution is then a plain one, with the window mirrored.
Stored spread_out(Planner& planner, const LayerShape& layer, const Stored& source, int64_t height,
                  int64_t width) {
  const Stored spread =
      planner.create_like(source, layer.input.batch * height * width, source.channels);
  const Window& window = layer.window;
  Copies copies;
  for (int64_t block = 0; block < source.blocks(); ++block) {
    int64_t from = block * source.block_bytes - source.pixel_bytes();
    for_each_pixel(layer.output, [&](int64_t sample, int64_t y, int64_t x) {
      from += source.pixel_bytes();
      const int64_t row = window.y.position(y, window.y.size - 1);
      const int64_t column = window.x.position(x, window.x.size - 1);
      if (row < 0 || row >= height || column < 0 || column >= width) return;
      if (column >= window.x.stride && x > 0) return void(++copies.back().count);
      copies.push_back(
          {from,
           spread.offset((sample * height + row) * width + column, 0) + block * spread.block_bytes,
           source.pixel_bytes(), 1, source.pixel_bytes(), window.x.stride * source.pixel_bytes()});
    });
  }
  const auto run = [=](const Work& work) {
    std::memset(work[spread.buffer], 0, spread.bytes());
    run_copies(copies, work[source.buffer], work[spread.buffer]);
  };
  planner.add({{"spread"}, run}, {source.buffer, spread.buffer});
  return spread;
}

std::vector<Panel> transposed_panels(Backward& backward, const Node& node, const LayerShape& layer,
                                     const Stored& source, int64_t width) {
  const Window& window = layer.window;
  const int64_t lanes = backward.lanes();
  ConstantPool& pool = backward.planner.constants();
  std::vector<int32_t> offsets;
  for (int64_t tap = window.taps() - 1; tap >= 0; --tap) {
    const int64_t pixel =
        tap / window.x.size * window.y.dilation * width + tap % window.x.size * window.x.dilation;
    for (int64_t output = 0; output < layer.output.channels; output += 2)
      offsets.push_back(static_cast<int32_t>(source.offset(pixel, output)));
  }

  const WeightSteps steps(backward.planner.graph, node);
  const int32_t* kept_offsets = pool.keep(offsets);
  std::vector<Panel> panels =
      even_panels(ceil_div(layer.input.channels, lanes), {backward.planner.kernels.panel_blocks});
  for (Panel& panel : panels) {
    uint32_t* word = pool.allocate<uint32_t>(offsets.size() * panel.blocks * lanes).data();
    panel.steps = static_cast<int32_t>(offsets.size());
    panel.offsets = kept_offsets;
    panel.weights = reinterpret_cast<const std::byte*>(word);
    for (int64_t tap = 0; tap < window.taps(); ++tap) {
      for (int64_t output = 0; output < layer.output.channels; output += 2) {
        for (int64_t i = panel.first_block * lanes; i < (panel.first_block + panel.blocks) * lanes;
             ++i)
          *word++ = steps.at(output, tap, i) | steps.at(output + 1, tap, i) << 16;
      }
    }
  }
  return panels;
}

Sums layer_sums(Backward& backward, int index, const LayerShape& layer, Stored source) {
  Planner& planner = backward.planner;
  const int64_t height = layer.input.height + layer.window.y.span() - 1;
  const int64_t width = layer.input.width + layer.window.x.span() - 1;
  if (layer.window != Window{}) source = spread_out(planner, layer, source, height, width);

  std::vector<int32_t> offsets;
  for_each_pixel(layer.input, [&](int64_t sample, int64_t y, int64_t x) {
    offsets.push_back(static_cast<int32_t>(source.offset((sample * height + y) * width + x, 0)));
  });
  const int64_t pixels = std::ssize(offsets);
  offsets.resize(pixels + kPixelGroup, 0);

  Sums sums{.buffers = {source.buffer}};
  const int32_t* kept_offsets = planner.constants().keep(offsets);
  backward.weights[index].panels =
      transposed_panels(backward, planner.graph.nodes[index], layer, source, width);
  for (const Panel& panel : backward.weights[index].panels) {
    const auto compute = [=, products = backward.planner.kernels.products](
                             const Work& work, std::byte* to, int64_t block_bytes) {
      products({panel, Reading::kWord, work[source.buffer], kept_offsets, pixels, to, block_bytes});
    };
    sums.parts.push_back({panel.first_block, panel.blocks, compute});
  }
  return sums;
}

/// `terms` holds those of each pixel of the sums.
Sums term_sums(Backward& backward, const std::vector<std::vector<Term>>& terms,
               const Stored& source, const std::byte* weights, int64_t weight_block_bytes) {
  std::vector<Term> all;
  std::vector<int32_t> ends;
  for (const std::vector<Term>& of_pixel : terms) {
    all.insert(all.end(), of_pixel.begin(), of_pixel.end());
    ends.push_back(static_cast<int32_t>(all.size()));
  }
  ConstantPool& pool = backward.planner.constants();
  const Term* kept_terms = pool.keep(all);
  const int32_t* kept_ends = pool.keep(ends);

  Sums sums{.buffers = {source.buffer}};
  for (const Panel& part : even_panels(source.blocks(), {kTermBlocks})) {
    const auto compute = [=, pixels = std::ssize(ends), kernel = backward.kernels.terms](
                             const Work& work, std::byte* to, int64_t block_bytes) {
      kernel({kept_terms, kept_ends, pixels, part.blocks,
              work[source.buffer] + part.first_block * source.block_bytes, source.block_bytes,
              weights + part.first_block * weight_block_bytes, weight_block_bytes, to,
              block_bytes});
    };
    sums.parts.push_back({part.first_block, part.blocks, compute});
  }
  return sums;
}

/// vector_of(tap, cells) picks the weights for a tap of a window with that many cells in the image.
template <typename VectorOf>
std::vector<std::vector<Term>> window_terms(const Window& window, const ImageShape& input,
                                            const Stored& source, VectorOf&& vector_of) {
  std::vector<std::vector<Term>> terms(input.batch * input.height * input.width);
  int64_t from = 0;
  for_each_pixel(window.output(input, input.channels), [&](int64_t sample, int64_t y, int64_t x) {
    int64_t cells = 0;
    window.for_each_tap(input, y, x, [&](int64_t, int64_t, int64_t) { ++cells; });
    window.for_each_tap(input, y, x, [&](int64_t tap, int64_t row, int64_t column) {
      terms[(sample * input.height + row) * input.width + column].push_back(
          {static_cast<int32_t>(from),
           static_cast<int32_t>(vector_of(tap, cells) * source.block_channels * 4)});
    });
    from += source.pixel_bytes();
  });
  return terms;
}

Sums depthwise_sums(Backward& backward, int index, const LayerShape& layer, const Stored& source) {
  const int64_t lanes = backward.lanes();
  const int64_t taps = layer.window.taps();
  const WeightSteps steps(backward.planner.graph, backward.planner.graph.nodes[index]);
  const std::span<uint32_t> words =
      backward.planner.constants().allocate<uint32_t>(source.blocks() * taps * lanes);
  for (int64_t channel = 0; channel < source.channels; ++channel) {
    for (int64_t tap = 0; tap < taps; ++tap)
      words[(channel / lanes * taps + tap) * lanes + channel % lanes] =
          steps.at(channel, tap, channel);
  }
  std::byte* vectors = backward.weights[index].vectors = std::as_writable_bytes(words).data();
  return term_sums(
      backward,
      window_terms(layer.window, layer.input, source, [](int64_t tap, int64_t) { return tap; }),
      source, vectors, taps * backward.vector_bytes());
}

/// Vector i holds weight / (i + 1), if that fits.
const std::byte* shares_of(Backward& backward, int32_t weight, int64_t count) {
  std::vector<uint32_t> words;
  for (int64_t cells = 1; cells <= count; ++cells)
    words.insert(words.end(), backward.lanes(), static_cast<uint16_t>(weight / cells));
  return reinterpret_cast<const std::byte*>(backward.planner.constants().keep(words));
}

Sums average_sums(Backward& backward, const Window& window, const Shape& input, int32_t weight,
                  const Stored& source) {
  const auto vector_of = [](int64_t, int64_t cells) { return cells - 1; };
  return term_sums(backward, window_terms(window, ImageShape::of(input), source, vector_of), source,
                   shares_of(backward, weight, window.taps()), 0);
}

/// For a mean or a sum that keeps the channels apart.
Sums repeated_sums(Backward& backward, Shape input, Shape output, int32_t weight,
                   const Stored& source) {
  input.pop_back();
  output.pop_back();
  std::vector<std::vector<Term>> terms;
  StridedView::broadcast(output, input).for_each([&](int64_t, int64_t pixel) {
    terms.push_back({{static_cast<int32_t>(source.offset(pixel, 0)), 0}});
  });
  return term_sums(backward, terms, source, shares_of(backward, weight, 1), 0);
}

/// For what has no kernel. It allocates, and takes a few nanoseconds an element.
Sums reference_sums(Backward& backward, const training::Gradient& gradient,
                    const std::vector<ValueId>& reads, const Stored& source) {
  const Graph& graph = backward.planner.graph;
  const Node& node = graph.nodes[gradient.node];
  std::vector<std::pair<ValueId, Stored>> activations;
  Sums sums{.buffers = {source.buffer}};
  for (const ValueId id : reads) {
    activations.emplace_back(id, backward.planner.read(id, Arrangement::kAny, Access::kExact));
    sums.buffers.push_back(activations.back().second.buffer);
  }
  const Value from{.shape = graph[node.output].shape, .encoding = {DType::kInt16}};
  const Value to{.shape = graph[gradient.value].shape, .encoding = {DType::kInt32}};
  const int64_t channels = to.shape.empty() ? 1 : to.shape.back();
  const int64_t lanes = backward.lanes();

  const auto compute = [=, &graph, &node, input = gradient.input](const Work& work, std::byte* data,
                                                                  int64_t block_bytes) {
    std::vector<Tensor> values(activations.empty() ? 0 : graph.values.size());
    for (const auto& [id, stored] : activations)
      values[id] = read_stored(stored, work[stored.buffer], graph[id]);
    const Tensor elements = read_stored(source, work[source.buffer], from);
    const Tensor result(
        to.shape, training::sums_through(graph, node, input, elements.values<int16_t>(), values));
    write_stored(result, to, {-1, to.size() / channels, channels, 4, lanes, block_bytes}, data);
  };
  sums.parts.push_back({0, ceil_div(channels, lanes), compute});
  return sums;
}

}  // namespace

Sums sums_through(Backward& backward, const training::Gradient& gradient, const Stored& source) {
  const Graph& graph = backward.planner.graph;
  const Node& node = graph.nodes[gradient.node];
  if (node.is<Conv>() || node.is<Dense>()) {
    const LayerShape layer(graph, node);
    return layer.is_depthwise() ? depthwise_sums(backward, gradient.node, layer, source)
                                : layer_sums(backward, gradient.node, layer, source);
  }
  const training::Rule rule = training::rule_of(graph, node, gradient.input).value();
  const Shape& input = graph[gradient.value].shape;
  if (rule.reads.empty() && node.is<Pool>())
    return average_sums(backward, node.as<Pool>()->window, input, rule.weight, source);
  if (rule.reads.empty() && node.is<Reduce>() && !input.empty() && input.back() == source.channels)
    return repeated_sums(backward, input, graph[node.output].shape, rule.weight, source);
  return reference_sums(backward, gradient, rule.reads, source);
}

}  // namespace dunnock::cpu
