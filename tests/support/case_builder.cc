#include "tests/support/case_builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "graph/check.h"
#include "graph/reference.h"

namespace dunnock::testing {

struct CaseBuilder::Layer {
  Tensor weights;
  Encoding encoding;
  Tensor bias;

  int64_t channels() const { return weights.shape()[0]; }
  int64_t depth() const { return weights.size() / channels(); }
  void fill(int64_t channel, double code) {
    for (int64_t i = 0; i < depth(); ++i) weights.set(channel * depth() + i, code);
  }
};

CaseBuilder::CaseBuilder(uint64_t seed, const CaseOptions& case_options)
    : random(seed), options(case_options), has_binary_scales_(chance(0.2)) {}

int64_t CaseBuilder::some_channels() {
  if (chance(0.25)) return integer(1, 50);
  const int64_t round = pick({4, 8, 8, 16, 16, 24, 32, 32, 48, 64});
  return round + pick({0, 0, 0, 0, -1, 1, -3, 2});
}

Clamp CaseBuilder::some_clamp() {
  return pick<Clamp>({{}, {}, {.min = 0}, {.min = 0}, {0, 6}, {-0.75F, 1.25F}});
}

Slide CaseBuilder::some_slide(int64_t size) {
  Slide slide{.size = integer(1, 7), .stride = integer(1, 4), .dilation = pick({1, 1, 2, 3})};
  slide.pad_before = integer(0, slide.span());
  slide.pad_after = std::max(integer(0, slide.span()), slide.span() - size - slide.pad_before);
  return slide;
}

Window CaseBuilder::some_window(ValueId input) {
  const ImageShape image = ImageShape::of(shape(input));
  if (chance(0.3)) return {some_slide(image.height), some_slide(image.width)};

  Slide slide{.size = pick({1, 3, 3, 3, 5, 5, 7}), .stride = pick({1, 1, 2})};
  const int64_t padding = integer(0, 4);
  if (padding > 0 || slide.size > std::min(image.height, image.width)) {
    slide.pad_before = slide.pad_after = slide.size / 2;
  }
  Window window{slide, slide};
  if (padding > 2) {
    window.y.pad_to_same(image.height);
    window.x.pad_to_same(image.width);
  }
  if (image.height == 1 && chance(0.5)) window.y = {};
  return window;
}

Shape CaseBuilder::some_image(int64_t channels) {
  const int64_t batch = chance(0.75) ? 1 : integer(1, options.max_batch);
  const int64_t pixels = std::max<int64_t>(1, options.max_elements / (batch * channels));
  int64_t width = integer(1, std::min(options.max_size, pixels));
  int64_t height = integer(1, std::min(options.max_size, pixels / width));
  if (chance(0.3)) std::swap(height, width);
  if (chance(0.3)) height = width = static_cast<int64_t>(std::sqrt(height * width));
  return {batch, height, width, channels};
}

float CaseBuilder::usable_scale(double scale) const {
  return static_cast<float>(has_binary_scales_ ? std::ldexp(1, std::ilogb(scale) + 1) : scale);
}

Encoding CaseBuilder::encoding_for(Interval interval) {
  if (!options.quantized) return {};
  // Calibration misses some values, which then saturate.
  const double share = chance(0.3) ? random.real(0.6, 1.2) : 1;
  const Encoding encoding = int8_encoding_for(interval.min * share, interval.max * share);
  return Encoding::int8(usable_scale(encoding.scale()), chance(0.1) ? 0 : encoding.zero_point());
}

Tensor CaseBuilder::some_values(Shape shape, Interval interval) {
  Tensor tensor(DType::kFloat32, std::move(shape));
  const bool is_extreme = chance(0.12);
  const double share_at_max = pick({0.0, 0.5, 0.5, 0.9, 1.0});
  for (float& value : tensor.values<float>()) {
    value = static_cast<float>(!is_extreme            ? random.real(interval.min, interval.max)
                               : chance(share_at_max) ? interval.max
                                                      : interval.min);
  }
  return tensor;
}

ValueId CaseBuilder::input(Shape shape, Interval interval) {
  // Moving one end gives every zero point.
  if (interval.min < 0) (chance(0.5) ? interval.min : interval.max) *= random.real(0, 1);
  const Encoding encoding = encoding_for(interval);
  return input(quantized(some_values(std::move(shape), interval), encoding), encoding);
}

ValueId CaseBuilder::input(Tensor tensor, Encoding encoding) {
  const ValueId id =
      graph.add_input(fmt::format("x{}", graph.inputs.size()), tensor.shape(), std::move(encoding));
  values_.resize(graph.values.size());
  values_[id] = std::move(tensor);
  return id;
}

ValueId CaseBuilder::constant(Shape shape, Interval interval) {
  const Encoding encoding = encoding_for(interval);
  return graph.add_constant(fmt::format("c{}", graph.values.size()),
                            quantized(some_values(std::move(shape), interval), encoding), encoding);
}

Interval CaseBuilder::range_of(const Op& op, const std::vector<ValueId>& inputs,
                               Clamp clamp) const {
  Graph probe = graph;
  probe.add_node("probe", op, inputs, Encoding{}, clamp);
  const Tensor result = evaluate(probe, probe.nodes.back(), values_);
  Interval range{0, 0};
  for (const double value : result.values<float>()) {
    if (std::isfinite(value)) range = {std::min(range.min, value), std::max(range.max, value)};
  }
  return range;
}

ValueId CaseBuilder::node(Op op, std::vector<ValueId> inputs, Clamp clamp,
                          std::optional<Encoding> encoding) {
  if (!encoding) {
    // A clamp that the encoding spans exactly would never change a code.
    const Clamp seen = chance(0.7) ? clamp : Clamp{};
    encoding = options.quantized ? encoding_for(range_of(op, inputs, seen)) : Encoding{};
  }
  const ValueId output = graph.add_node(fmt::format("n{}", graph.nodes.size()), std::move(op),
                                        std::move(inputs), std::move(encoding), clamp);
  values_.resize(graph.values.size());
  values_[output] = evaluate(graph, graph.nodes.back(), values_);
  return output;
}

ValueId CaseBuilder::moved(Op op, std::vector<ValueId> inputs) {
  if (chance(0.25)) return node(std::move(op), std::move(inputs), some_clamp());
  const Encoding encoding = graph[inputs[0]].encoding;
  return node(std::move(op), std::move(inputs), {}, encoding);
}

CaseBuilder::Layer CaseBuilder::float_layer(const Shape& weight_shape, double weight_size) {
  Layer layer{.weights = Tensor(DType::kFloat32, weight_shape),
              .bias = some_values({weight_shape[0]}, {-0.5, 0.5})};
  for (float& weight : layer.weights.values<float>()) {
    weight = static_cast<float>(random.real(-weight_size, weight_size));
  }
  // Few levels make the multiplier large, and so ties frequent.
  const double levels = has_binary_scales_ ? pick({2, 6, 127}) : pick({127, 127, 127, 127, 140, 3});
  const bool has_zero_points = chance(0.15);
  layer.encoding.dtype = DType::kInt8;
  for (int64_t count = chance(0.75) ? layer.channels() : 1; count > 0; --count) {
    layer.encoding.scales.push_back(usable_scale(weight_size / levels * random.real(0.9, 1.5)));
    layer.encoding.zero_points.push_back(has_zero_points ? integer(-60, 60) : 0);
  }
  return layer;
}

void CaseBuilder::quantize_layer(Layer& layer, float input_scale) {
  layer.weights = quantized(layer.weights, layer.encoding);
  Tensor bias(DType::kInt32, {layer.channels()});
  for (int64_t channel = 0; channel < layer.channels(); ++channel) {
    bias.set(channel, layer.bias.get(channel) / input_scale / layer.encoding.scale(channel));
  }
  layer.bias = std::move(bias);
}

void CaseBuilder::disturb_channels(Layer& layer, float input_scale) {
  for (int64_t channel = 0; channel < layer.channels(); ++channel) {
    if (!chance(0.25)) continue;
    const auto set_scale = [&](double scale) {
      if (layer.encoding.is_per_axis()) layer.encoding.scales[channel] = usable_scale(scale);
    };
    const int64_t margin = pick({0, 0, 1000, 1 << 20});
    const double bias_at_end = chance(0.5) ? INT32_MAX - margin : INT32_MIN + margin;
    switch (integer(0, 5)) {
      case 0:
        layer.fill(channel, layer.encoding.zero_point(channel));
        break;
      case 1:
        layer.fill(channel, pick({127, -127, -128}));
        break;
      case 2:  // The output saturates, and a 32-bit sum overflows.
        layer.bias.set(channel, bias_at_end);
        break;
      case 3:  // The same bias stands for an ordinary value.
        layer.bias.set(channel, bias_at_end);
        set_scale(random.real(0.01, 1) * 0x1p-31 / input_scale);
        break;
      case 4:
        layer.bias.set(channel, integer(INT32_MIN, INT32_MAX));
        set_scale(std::ldexp(layer.encoding.scale(channel), -integer(8, 50)));
        break;
      default:
        set_scale(std::ldexp(layer.encoding.scale(channel), integer(1, 14)));
    }
  }
}

ValueId CaseBuilder::linear(Op op, ValueId input, const Shape& weight_shape, Clamp clamp) {
  // Weights of this size keep activations of the order of 1 from layer to layer.
  double energy = 0.01;
  for (const double x : reals_of(values_[input], graph[input].encoding)) energy += x * x;
  const double depth = extent(weight_shape, 1, weight_shape.size());
  Layer layer = float_layer(weight_shape, std::sqrt(4.0 * graph[input].size() / (energy * depth)));

  const ValueId first_constant = static_cast<ValueId>(graph.values.size());
  const auto operands = [&](const Encoding& weight_encoding) {
    graph.values.resize(first_constant);
    return std::vector{
        input,
        graph.add_constant(fmt::format("w{}", first_constant), layer.weights, weight_encoding),
        graph.add_constant(fmt::format("b{}", first_constant), layer.bias)};
  };
  if (!options.quantized) {
    const Encoding stored = pick<Encoding>({{}, {}, {}, {}, {DType::kFloat16}, layer.encoding});
    layer.weights = quantized(layer.weights, stored);
    return node(std::move(op), operands(stored), clamp);
  }

  const Clamp seen = chance(0.8) ? clamp : Clamp{};
  const Encoding output = encoding_for(range_of(op, operands({}), seen));
  const float input_scale = graph[input].encoding.scale();
  quantize_layer(layer, input_scale);
  if (chance(0.25) && options.extreme_channels) disturb_channels(layer, input_scale);
  return node(std::move(op), operands(layer.encoding), clamp, output);
}

ValueId CaseBuilder::conv(ValueId input, int64_t channels, Window window, int64_t groups,
                          Clamp clamp) {
  return linear(Conv{window, groups}, input,
                {channels, window.y.size, window.x.size, shape(input).back() / groups}, clamp);
}

ValueId CaseBuilder::dense(ValueId input, int64_t channels, Clamp clamp) {
  return linear(Dense{}, input, {channels, shape(input).back()}, clamp);
}

ValueId CaseBuilder::pool(ValueId input) {
  const ImageShape image = ImageShape::of(shape(input));
  Window window = some_window(input);
  if (chance(0.3)) window = {{2, 2}, {2, 2}};
  if (chance(0.1)) window = {{image.height}, {image.width}};
  // No window of a pool may lie wholly in the padding.
  const auto keep_inside = [](Slide& slide, int64_t size) {
    slide.dilation = std::min(slide.dilation, size);
    slide.pad_before = std::min(slide.pad_before, slide.span() - 1);
    slide.pad_after = std::clamp(std::max(slide.pad_after, slide.span() - size - slide.pad_before),
                                 int64_t{0}, slide.span() - 1);
  };
  keep_inside(window.y, image.height);
  keep_inside(window.x, image.width);
  return moved(Pool{pick({Reduction::kMax, Reduction::kMean}), window}, {input});
}

ValueId CaseBuilder::softmax(ValueId input, int axis) {
  if (!graph[input].is_quantized()) return node(Softmax{axis}, {input}, {}, Encoding{});
  if (chance(0.3)) return node(Softmax{axis}, {input});
  return node(Softmax{axis}, {input}, {}, Encoding::int8(1.0F / pick({256, 256, 255}), -128));
}

Case CaseBuilder::finish(std::vector<ValueId> outputs) {
  graph.outputs = std::move(outputs);
  check(graph);
  Case result{graph};
  for (const ValueId id : graph.inputs) result.inputs.push_back(values_[id]);
  return result;
}

}  // namespace dunnock::testing
