#include "graph/compare.h"

#include <cmath>

#include "core/error.h"

namespace dunnock {

Difference compare_within(const Tensor& expected, const Tensor& actual, double tolerance) {
  ensure(expected.dtype() == actual.dtype() && expected.shape() == actual.shape(),
         "a result has the reference's type and shape");
  Difference difference;
  if (expected == actual) return difference;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double a = expected.get(i);
    const double b = actual.get(i);
    if (a == b || std::abs(a - b) <= tolerance || (std::isnan(a) && std::isnan(b))) continue;
    if (difference.count++ == 0) difference.first = i;
  }
  return difference;
}

Difference compare(const Tensor& expected, const Tensor& actual, double term_magnitude) {
  if (!is_float(expected.dtype())) return compare_within(expected, actual, 0);
  const double share = expected.dtype() == DType::kFloat16 ? kFloat16Tolerance : kFloat32Tolerance;
  return compare_within(expected, actual,
                        share * std::max(largest_magnitude(expected), term_magnitude));
}

double largest_magnitude(const Tensor& tensor) {
  double largest = 0;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const double magnitude = std::abs(tensor.get(i));
    if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
  }
  return largest;
}

Shape coordinates_of(int64_t index, const Shape& shape) {
  Shape coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    coordinates[axis] = index % shape[axis];
  }
  return coordinates;
}

}  // namespace dunnock
