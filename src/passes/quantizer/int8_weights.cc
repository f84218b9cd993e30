#include "passes/quantizer/int8_weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "core/error.h"
#include "passes/quantizer/error_feedback.h"

namespace dunnock {
namespace {

constexpr float kGreatestCode = 127;

/// One number for each scale that is tried, so that the loops become vectors.
constexpr int kScalesTried = 8;
using Trials = std::array<float, kScalesTried>;

/// Not finite if any weight is not. The bits of magnitudes are in the order of their values.
float largest_magnitude(std::span<const float> weights) {
  int32_t bits = 0;
  for (const float weight : weights)
    bits = std::max(bits, std::bit_cast<int32_t>(weight) & INT32_MAX);
  return std::bit_cast<float>(bits);
}

/// Rounds with error feedback at a few scales from `least_scale` up, and returns the best of them.
float round_with_feedback(std::span<const float> weights, std::span<const float> factors,
                          float least_scale, std::span<int8_t> codes) {
  Trials shrink;
  for (int i = 0; i < kScalesTried; ++i) shrink[i] = 1 - static_cast<float>(i) / kGreatestCode;
  // Both are in steps.
  std::vector<Trials> rounded(weights.size());
  std::vector<Trials> errors(weights.size());
  Trials totals{};
  for (size_t k = 0; k < weights.size(); ++k) {
    const float* row = &factors[k * weights.size()];
    Trials carried{};
    for (size_t j = 0; j < k; ++j) {
      for (int i = 0; i < kScalesTried; ++i) carried[i] += row[j] * errors[j][i];
    }
    for (int i = 0; i < kScalesTried; ++i) {
      const float wanted = weights[k] / least_scale * shrink[i];
      rounded[k][i] = nearest_whole(std::clamp(wanted + carried[i], -kGreatestCode, kGreatestCode));
      errors[k][i] = wanted - rounded[k][i];
      const float left = (errors[k][i] + carried[i]) / shrink[i];
      totals[i] += row[k] * left * left;
    }
  }
  const auto best = std::ranges::min_element(totals) - totals.begin();
  for (size_t k = 0; k < weights.size(); ++k) codes[k] = static_cast<int8_t>(rounded[k][best]);
  return least_scale / shrink[best];
}

}  // namespace

ValueId add_int8_weights(Graph& graph, const std::string& name, const Tensor& weights,
                         const std::vector<double>& least_scales, const Patches* patches) {
  const size_t depth = weights.size() / least_scales.size();
  Tensor codes(DType::kInt8, weights.shape());
  Encoding encoding{.zero_points = std::vector<int32_t>(least_scales.size())};
  for (size_t row = 0; row < least_scales.size(); ++row) {
    const std::span<const float> values = weights.values<float>().subspan(row * depth, depth);
    const std::span<int8_t> row_codes = codes.values<int8_t>().subspan(row * depth, depth);
    const float largest = largest_magnitude(values);
    if (!std::isfinite(largest)) refuse("the weights '{}' hold {}", name, largest);
    auto scale = static_cast<float>(std::max<double>(
        {largest / double{kGreatestCode}, least_scales[row], std::numeric_limits<float>::min()}));
    if (patches != nullptr && !patches->factors_for_row(row).empty()) {
      scale = round_with_feedback(values, patches->factors_for_row(row), scale, row_codes);
    } else {
      std::ranges::transform(values, row_codes.begin(), [=](float value) {
        return static_cast<int8_t>(nearest_whole(value / scale));
      });
    }
    encoding.scales.push_back(scale);
  }
  return graph.add_constant(name, std::move(codes), std::move(encoding));
}

}  // namespace dunnock
