#include "passes/quantizer/error_feedback.h"

#include <algorithm>

namespace dunnock {

void factor_covariance(std::span<float> matrix, int64_t size, int64_t samples) {
  // The least variance of an input, as a share of the mean.
  constexpr float kDamping = 0.003F;
  double mean_variance = 0;
  for (int64_t k = 0; k < size; ++k) mean_variance += matrix[k * (size + 1)];
  mean_variance /= static_cast<double>(size);
  // Few samples overstate how alike the inputs are, and say nothing of those that stayed constant.
  const double doubt = 1 + 0.05 * static_cast<double>(size) / static_cast<double>(samples);
  const auto unit = static_cast<float>(1 / std::max(mean_variance, 1e-30));
  for (float& entry : matrix) entry *= unit;
  for (int64_t k = 0; k < size; ++k)
    matrix[k * (size + 1)] = static_cast<float>(matrix[k * (size + 1)] * doubt + kDamping);

  for (int64_t k = size - 1; k >= 0; --k) {
    float* pivot = &matrix[k * size];
    pivot[k] = std::max(pivot[k], kDamping);
    for (int64_t i = k - 1; i >= 0; --i) {
      const float factor = pivot[i] / pivot[k];
      float* row = &matrix[i * size];
      for (int64_t j = 0; j <= i; ++j) row[j] -= factor * pivot[j];
      pivot[i] = factor;
    }
  }
}

}  // namespace dunnock
