#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

namespace dunnock {

struct Range {
  float min = 0;
  float max = 0;

  double width() const { return double{max} - min; }
  Range with(Range other) const { return {std::min(min, other.min), std::max(max, other.max)}; }
};

/// The values that one tensor took, in constant space. Bins are the leading bits of a float, so
/// they need no range beforehand, and one pass over the samples is enough.
class Histogram {
 public:
  /// `range` is that of zero and the values, or NaN if any of them is not finite.
  void add(std::span<const float> values, Range range);

  /// For logits, in rows of this size. It notes how low a row's greatest can be.
  void add_peaks(std::span<const float> values, size_t row_size);

  /// Whether it saw no infinity and no NaN.
  bool is_finite() const { return is_finite_; }
  /// Of zero and all the values.
  Range full_range() const { return range_; }
  /// The range whose 256 codes give the least squared error, of rounding and clipping together.
  /// That of clipping is multiplied by `clip_weight`.
  Range least_error_range(double clip_weight = 1) const;
  /// The whole range, but for logits that are too far below any row's greatest to matter.
  Range unclipped_range() const;
  /// The whole range, and as much more as other samples may need when few values were seen.
  Range widened_range() const;
  /// The median magnitude of the values that are not zero.
  double typical_magnitude() const;

 private:
  float weight_of(std::span<const float> values, size_t first, size_t stride);

  std::vector<float> counts_;
  Range range_;
  float least_useful_ = INFINITY;
  bool is_finite_ = true;
  size_t additions_ = 0;
  size_t value_count_ = 0;
  /// Over the samples that were not all zeros.
  double log_energy_sum_ = 0;
  double energies_ = 0;
};

}  // namespace dunnock
