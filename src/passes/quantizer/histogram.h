#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace dunnock {

struct Range {
  float min = 0;
  float max = 0;

  double width() const { return double{max} - min; }
};

/// The values that one tensor took, in constant space. Bins are the leading bits of a float, so
/// they need no range beforehand, and one pass over the samples is enough.
class Histogram {
 public:
  void add(std::span<const float> values);

  /// Whether it saw no infinity and no NaN.
  bool is_finite() const { return is_finite_; }
  /// Of zero and all the values.
  Range full_range() const { return range_; }
  /// The range whose 256 codes give the least squared error, of rounding and clipping together.
  Range least_error_range() const;
  /// The median magnitude of the values that are not zero.
  double typical_magnitude() const;

 private:
  float weight_of(std::span<const float> values, size_t first, size_t stride);

  std::vector<float> counts_;
  Range range_;
  bool is_finite_ = true;
  size_t additions_ = 0;
  /// Over the samples that were not all zeros.
  double log_energy_sum_ = 0;
  double energies_ = 0;
};

}  // namespace dunnock
