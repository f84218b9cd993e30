#include "passes/quantizer/bias_correction.h"

namespace dunnock {
namespace {

/// For each tap, the share of the outputs for which it falls in the image and not in the padding.
std::vector<double> tap_shares(const Graph& graph, const Node& node) {
  if (!node.is<Conv>()) return {1};
  const Window& window = node.as<Conv>()->window;
  const ImageShape input = ImageShape::of(graph[node.inputs[0]].shape);
  const ImageShape output = ImageShape::of(graph[node.output].shape);
  const double pixel_share = 1 / static_cast<double>(output.batch * output.height * output.width);
  std::vector<double> shares(window.taps());
  for_each_pixel(output, [&](int64_t, int64_t y, int64_t x) {
    window.for_each_tap(input, y, x, [&](int64_t tap, auto...) { shares[tap] += pixel_share; });
  });
  return shares;
}

}  // namespace

void ChannelMeans::add(const Tensor& tensor) {
  const std::span<const float> values = tensor.values<float>();
  sums_.resize(tensor.shape().back());
  for (size_t first = 0; first < values.size(); first += sums_.size()) {
    for (size_t channel = 0; channel < sums_.size(); ++channel)
      sums_[channel] += values[first + channel];
    ++rows_;
  }
}

void correct_bias(const Graph& graph, const Node& node, const Tensor& original,
                  const ChannelMeans& input_means, Tensor& bias) {
  const Value& weights = graph[node.inputs[1]];
  const std::vector<double> shares = tap_shares(graph, node);
  const int64_t depth = weights.shape.back();
  const int64_t rows_in_group = bias.size() / (node.is<Conv>() ? node.as<Conv>()->groups : 1);
  const float* wanted = original.values<float>().data();
  const int8_t* code = weights.constant->values<int8_t>().data();
  for (int64_t row = 0; row < bias.size(); ++row) {
    const double scale = weights.encoding.scale(row);
    const int64_t first_channel = row / rows_in_group * depth;
    double shift = 0;
    for (const double share : shares) {
      for (int64_t channel = first_channel; channel < first_channel + depth; ++channel)
        shift += (*code++ * scale - *wanted++) * share * input_means[channel];
    }
    bias.set(row, bias.get(row) - shift);
  }
}

}  // namespace dunnock
