#include "graph/integer_forms.h"

#include <algorithm>

namespace dunnock {
namespace {

/// The least and greatest of code - zero point.
CodeRange step_range(const Encoding& encoding) {
  const CodeRange codes = encoding.codes();
  return {codes.lowest - encoding.zero_point(), codes.highest - encoding.zero_point()};
}

Requantization requantization_to_output(const Graph& graph, const Node& node) {
  const Encoding& output = graph[node.output].encoding;
  return {.output_scale = output.scale(),
          .zero_point = output.zero_point(),
          .codes = output.codes(node.clamp)};
}

}  // namespace

std::vector<Requantization> channel_requantizations(const Graph& graph, const Node& node) {
  const Encoding& input = graph[node.inputs[0]].encoding;
  const Value& weights = graph[node.inputs[1]];
  const std::span<const int32_t> bias = graph[node.inputs[2]].constant->values<int32_t>();
  const std::span<const int8_t> codes = weights.constant->values<int8_t>();
  const CodeRange inputs = step_range(input);
  const size_t depth = codes.size() / bias.size();

  std::vector<Requantization> channels(bias.size(), requantization_to_output(graph, node));
  for (int64_t channel = 0; channel < std::ssize(channels); ++channel) {
    const int32_t zero_point = weights.encoding.zero_point(channel);
    int64_t positive = 0;
    int64_t negative = 0;
    for (const int8_t code : codes.subspan(channel * depth, depth)) {
      positive += std::max(code - zero_point, 0);
      negative += std::min(code - zero_point, 0);
    }
    Requantization& requantization = channels[channel];
    requantization.unit = double{input.scale()} * weights.encoding.scale(channel);
    requantization.bias = bias[channel];
    requantization.least_sum = positive * inputs.lowest + negative * inputs.highest;
    requantization.greatest_sum = positive * inputs.highest + negative * inputs.lowest;
  }
  return channels;
}

Requantization pooling_requantization(const Graph& graph, const Node& node, int64_t count) {
  const Encoding& input = graph[node.inputs[0]].encoding;
  const bool is_sum = node.is<Reduce>() && node.as<Reduce>()->reduction == Reduction::kSum;
  Requantization requantization = requantization_to_output(graph, node);
  requantization.unit = input.scale();
  requantization.divisor = is_sum ? 1 : count;
  requantization.least_sum = count * step_range(input).lowest;
  requantization.greatest_sum = count * step_range(input).highest;
  return requantization;
}

Requantization product_requantization(const Graph& graph, const Node& node) {
  const Encoding& left = graph[node.inputs[0]].encoding;
  const Encoding& right = graph[node.inputs[1]].encoding;
  const CodeRange a = step_range(left);
  const CodeRange b = step_range(right);
  Requantization requantization = requantization_to_output(graph, node);
  requantization.unit = double{left.scale()} * right.scale();
  requantization.least_sum = std::min(int64_t{a.lowest} * b.highest, int64_t{a.highest} * b.lowest);
  requantization.greatest_sum =
      std::max(int64_t{a.lowest} * b.lowest, int64_t{a.highest} * b.highest);
  return requantization;
}

CodeTable code_table(const Graph& graph, const Node& node, size_t input) {
  const Encoding& from = graph[node.inputs[input]].encoding;
  const Encoding& to = graph[node.output].encoding;
  const CodeRange codes = to.codes(node.clamp);
  const int32_t lowest_step = step_range(from).lowest;
  const Unary* unary = node.as<Unary>();
  CodeTable table;
  for (int i = 0; i < 256; ++i) {
    const double x = (lowest_step + i) * double{from.scale()};
    table[i] = std::clamp(to.code(unary != nullptr ? unary->apply(x) : Real{x}), codes.lowest,
                          codes.highest);
  }
  return table;
}

std::vector<int8_t> pair_table(const Graph& graph, const Node& node) {
  const Binary& op = *node.as<Binary>();
  const Encoding& left = graph[node.inputs[0]].encoding;
  const Encoding& right = graph[node.inputs[1]].encoding;
  const Encoding& output = graph[node.output].encoding;
  const CodeRange codes = output.codes(node.clamp);
  std::vector<int8_t> table;
  table.reserve(256 * 256);
  for (int a = -128; a < 128; ++a) {
    for (int b = -128; b < 128; ++b) {
      const Real real = op.apply((a - left.zero_point()) * double{left.scale()},
                                 (b - right.zero_point()) * double{right.scale()});
      table.push_back(std::clamp(output.code(real), codes.lowest, codes.highest));
    }
  }
  return table;
}

}  // namespace dunnock
