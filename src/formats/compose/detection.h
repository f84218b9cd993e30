#pragma once

#include "formats/builder.h"

namespace dunnock::compose {

struct Suppression {
  int64_t count;
  float least_score;
  /// Of intersection over union.
  float most_overlap;
};

/// Each has Suppression::count elements, best first. They mean nothing where `exists` is false.
struct Detections {
  ValueId exists;
  ValueId scores;
  /// Indices.
  ValueId boxes;
  ValueId classes;
};

/// Greedy non-maximum suppression within each class, unrolled, so that every shape is fixed.
/// `corners` is [4, boxes], as top, left, bottom and right, and `scores` is [classes, boxes].
Detections suppress_overlaps(Builder& builder, ValueId corners, ValueId scores,
                             const Suppression& suppression);

}  // namespace dunnock::compose
