#include "graph/ops/softmax.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"

namespace dunnock {
namespace {

/// Calls visit(first, count, stride) for each row along the axis.
template <typename Visit>
void for_each_row(const Shape& shape, int axis, Visit&& visit) {
  const int64_t stride = extent(shape, axis + 1, shape.size());
  const int64_t count = element_count(shape);
  for (int64_t start = 0; start < count; start += shape[axis] * stride) {
    for (int64_t first = start; first < start + stride; ++first) visit(first, shape[axis], stride);
  }
}

}  // namespace

std::string Softmax::describe() const { return fmt::format("axis={}", axis); }

Shape Softmax::infer(Shapes inputs) const {
  expect_input_count(inputs, 1);
  ensure(resolve_axis(axis, inputs[0].size()) == axis, "an axis is not negative");
  return inputs[0];
}

void Softmax::evaluate(Operands inputs, Result& result) const {
  if (inputs[0].encoding.dtype == DType::kInt8 && result.encoding().dtype == DType::kInt8) {
    const firmware::SoftmaxTable table = softmax_table(inputs[0].encoding, result.encoding());
    Tensor tensor = inputs[0].tensor;
    int8_t* codes = tensor.values<int8_t>().data();
    for_each_row(result.shape(), axis, [&](int64_t first, int64_t count, int64_t stride) {
      firmware::softmax(table, codes + first, codes + first, count, stride);
    });
    for (int64_t i = 0; i < tensor.size(); ++i) result.set_code(i, codes[i]);
    return;
  }

  std::vector<double> values = inputs[0].reals();
  for_each_row(result.shape(), axis, [&](int64_t first, int64_t count, int64_t stride) {
    const int64_t end = first + count * stride;
    double largest = -INFINITY;
    for (int64_t i = first; i < end; i += stride) largest = std::max(largest, values[i]);
    double total = 0;
    for (int64_t i = first; i < end; i += stride)
      total += values[i] = std::exp(values[i] - largest);
    for (int64_t i = first; i < end; i += stride) result.set(i, {values[i] / total});
  });
}

firmware::SoftmaxTable softmax_table(const Encoding& input, const Encoding& output) {
  const double steps_in_one = std::ldexp(1.0 / output.scale(), firmware::kSoftmaxStepBits);
  if (steps_in_one >= UINT32_MAX) {
    refuse("a softmax's output scale is {}, but must be above 2^-22", output.scale());
  }
  firmware::SoftmaxTable table{.steps_in_one = static_cast<uint32_t>(std::llround(steps_in_one)),
                               .zero_point = output.zero_point()};
  for (int distance = 0; distance < 256; ++distance) {
    const double power = std::exp(-distance * double{input.scale()});
    table.powers[distance] = std::llround(std::ldexp(power, firmware::kSoftmaxPowerBits));
  }
  return table;
}

}  // namespace dunnock
