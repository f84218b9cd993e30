// When a back end's tensor counts as the reference's.
#pragma once

#include <cstdint>

#include "dunnock/tensor.h"

namespace dunnock {

/// How far a float result may be from the reference, as a share of its tensor's largest magnitude.
constexpr double kFloat32Tolerance = 1e-4;
constexpr double kFloat16Tolerance = 2e-3;

inline bool is_float(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat16; }

struct Difference {
  /// Elements that do not agree.
  int64_t count = 0;
  /// The row-major index of the first.
  int64_t first = 0;
};

/// No element may be further off than `tolerance`. NaN equals NaN.
Difference compare_within(const Tensor& expected, const Tensor& actual, double tolerance);

/// Integers must be equal, and floats within the tolerance. Terms that cancel leave a result
/// smaller than its rounding errors warrant, so the caller may give the magnitude of the terms.
Difference compare(const Tensor& expected, const Tensor& actual, double term_magnitude = 0);

/// Among the finite elements.
double largest_magnitude(const Tensor& tensor);

/// The index on each axis of a row-major position.
Shape coordinates_of(int64_t index, const Shape& shape);

}  // namespace dunnock
