#include "graph/integer_forms.h"

#include <algorithm>
#include <cmath>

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

/// Rounds first + i * step in fixed point, which is far faster than the exact arithmetic.
/// False if some value is too near a tie for that to decide it.
bool round_line(double first, double step, CodeRange codes, std::span<int8_t> row) {
  constexpr uint32_t kMargin = 1 << 10;
  int64_t value = std::llround(std::ldexp(first + 0.5, 32)) + kMargin;
  const int64_t increment = std::llround(std::ldexp(step, 32));
  uint32_t least_fraction = UINT32_MAX;
  for (int8_t& code : row) {
    least_fraction = std::min(least_fraction, static_cast<uint32_t>(value));
    code = static_cast<int8_t>(
        std::clamp(static_cast<int32_t>(value >> 32), codes.lowest, codes.highest));
    value += increment;
  }
  return least_fraction > 2 * kMargin;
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
    int64_t total = 0;
    int64_t magnitude = 0;
    // In runs short enough for 32-bit sums, which the compiler vectorizes.
    constexpr size_t kRun = 1 << 20;
    for (size_t start = 0; start < depth; start += kRun) {
      int32_t run_total = 0;
      int32_t run_magnitude = 0;
      for (const int8_t code :
           codes.subspan(channel * depth + start, std::min(kRun, depth - start))) {
        const auto step = static_cast<int16_t>(code - zero_point);
        run_total += step;
        run_magnitude += std::max(step, static_cast<int16_t>(-step));
      }
      total += run_total;
      magnitude += run_magnitude;
    }
    const int64_t positive = (total + magnitude) / 2;
    const int64_t negative = total - positive;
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
  const auto exact = [&](int a, int b) {
    const Real real = op.apply((a - left.zero_point()) * double{left.scale()},
                               (b - right.zero_point()) * double{right.scale()});
    return static_cast<int8_t>(std::clamp(output.code(real), codes.lowest, codes.highest));
  };
  std::vector<int8_t> table(256 * 256);
  const double a_factor = double{left.scale()} / output.scale();
  const double b_factor =
      (op.function == Binary::kSub ? -1.0 : 1.0) * right.scale() / output.scale();
  const bool is_linear = (op.function == Binary::kAdd || op.function == Binary::kSub) &&
                         a_factor + std::abs(b_factor) < 1 << 16;
  for (int a = -128; a < 128; ++a) {
    const std::span<int8_t> row = std::span(table).subspan((a + 128) * 256, 256);
    const double first = (a - left.zero_point()) * a_factor -
                         (128 + right.zero_point()) * b_factor + output.zero_point();
    if (is_linear && round_line(first, b_factor, codes, row)) continue;
    for (int b = -128; b < 128; ++b) row[b + 128] = exact(a, b);
  }
  return table;
}

}  // namespace dunnock
