#include "graph/ops/recurrent_form.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace dunnock {
namespace {

using firmware::kCellBits;

/// What one of a layer's two matrices multiplies.
struct GateInput {
  double scale;
  int32_t zero_point;
  /// No value is further from the zero point.
  double reach;
  int shift;
};

std::optional<std::vector<firmware::GateRow>> gate_rows(const Operand& weights,
                                                        const GateInput& input,
                                                        std::span<const double> bias) {
  const Encoding& encoding = weights.encoding;
  const bool is_symmetric = std::ranges::all_of(encoding.zero_points, [](int z) { return z == 0; });
  if (encoding.dtype != DType::kInt8 || !encoding.is_quantized() || !is_symmetric ||
      !encoding.is_scaled_by_row()) {
    return std::nullopt;
  }
  const size_t depth = weights.shape()[1];
  std::vector<firmware::GateRow> rows;
  for (size_t row = 0; row < bias.size(); ++row) {
    int64_t total = 0;
    int64_t magnitude = 0;
    for (const int8_t code : weights.tensor.values<int8_t>().subspan(row * depth, depth)) {
      total += code;
      magnitude += std::abs(code);
    }
    const double greatest_sum = static_cast<double>(magnitude) * input.reach;
    const double unit =
        magnitude == 0 ? 0 : std::ldexp(input.scale * encoding.scale(row), kCellBits);
    const double multiplier = std::ldexp(unit, input.shift);
    const double number = std::ldexp(bias[row], kCellBits);
    // A gate adds the results of both matrices.
    const bool fits = greatest_sum < INT32_MAX && multiplier < INT32_MAX &&
                      greatest_sum * unit + std::abs(number) < 0x1.fp29;
    if (!fits) return std::nullopt;
    rows.push_back({static_cast<int32_t>(-total * input.zero_point),
                    static_cast<int32_t>(std::lround(multiplier)),
                    static_cast<int32_t>(std::lround(number))});
  }
  return rows;
}

}  // namespace

std::optional<RecurrentForm> integer_form(const Recurrent& op, const Encoding& steps,
                                          const Operand& input_weights,
                                          const Operand& hidden_weights, const Operand& bias) {
  if (op.cell == Recurrent::kRelu) return std::nullopt;
  const std::vector<double> biases = bias.reals();
  const size_t count = biases.size() / 2;
  auto input_rows =
      gate_rows(input_weights, {steps.scale(), steps.zero_point(), 255, firmware::kInputShift},
                std::span(biases).first(count));
  auto hidden_rows =
      gate_rows(hidden_weights,
                {std::ldexp(1.0, -firmware::kFeedbackBits), 0, INT16_MAX, firmware::kHiddenShift},
                std::span(biases).last(count));
  if (!input_rows || !hidden_rows) return std::nullopt;
  return RecurrentForm{std::move(*input_rows), std::move(*hidden_rows),
                       firmware::fixed_state(op.cell_limit, firmware::kCellLimit)};
}

std::optional<int32_t> recurrent_output_multiplier(const Encoding& output) {
  // Below 2^-12 the algorithm's own error would be more than a step.
  if (!(output.scale() >= 0x1p-12F && output.scale() <= 4)) return std::nullopt;
  return static_cast<int32_t>(std::lround(std::ldexp(1.0 / output.scale(), firmware::kOutputBits)));
}

const std::array<int32_t, firmware::kTanhEntries>& tanh_table() {
  static const auto kTable = [] {
    const auto at = [](int index) {
      const double x = std::ldexp(index, firmware::kTanhSpacingBits - kCellBits);
      return static_cast<int32_t>(std::lround(std::ldexp(std::tanh(x), kCellBits)));
    };
    std::array<int32_t, firmware::kTanhEntries> table{};
    for (int i = 0; i < firmware::kTanhEntries; ++i)
      table[i] = at(i) << firmware::kTanhRiseBits | (at(i + 1) - at(i));
    return table;
  }();
  return kTable;
}

}  // namespace dunnock
