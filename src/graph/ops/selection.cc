#include "graph/ops/selection.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "graph/ops/movement.h"

namespace dunnock {
namespace {

std::vector<double> repeated_reals(const Operand& input, const Shape& shape) {
  const std::vector<double> values = input.reals();
  std::vector<double> repeated(element_count(shape));
  StridedView::broadcast(input.shape(), shape).for_each([&](int64_t i, int64_t from) {
    repeated[i] = values[from];
  });
  return repeated;
}

std::vector<int64_t> resolved_indices(const Tensor& indices, int64_t size) {
  std::vector<int64_t> resolved(indices.size());
  for (int64_t i = 0; i < indices.size(); ++i) {
    const double index = std::clamp(indices.get(i), -0x1p62, 0x1p62);
    resolved[i] = resolve_index(static_cast<int64_t>(index), size);
  }
  return resolved;
}

}  // namespace

int64_t resolve_index(int64_t index, int64_t size) {
  if (index < -size || index >= size)
    refuse("the index {} is out of range for an axis of size {}", index, size);
  return index < 0 ? index + size : index;
}

Shape Select::infer(Shapes inputs) const {
  expect_input_count(inputs, 3);
  return broadcast(inputs[0], broadcast(inputs[1], inputs[2]));
}

void Select::evaluate(Operands inputs, Result& result) const {
  const std::vector<double> condition = repeated_reals(inputs[0], result.shape());
  const std::vector<double> if_true = repeated_reals(inputs[1], result.shape());
  const std::vector<double> if_false = repeated_reals(inputs[2], result.shape());
  for (int64_t i = 0; i < std::ssize(condition); ++i)
    result.set(i, {condition[i] != 0 ? if_true[i] : if_false[i]});
}

std::string Lookup::describe() const { return fmt::format("axis={}", table_axis); }

Shape Lookup::infer(Shapes inputs) const {
  expect_input_count(inputs, 2);
  Shape shape = inputs[0];
  const auto place = shape.erase(shape.begin() + resolve_axis(table_axis, shape.size()));
  shape.insert(place, inputs[1].begin(), inputs[1].end());
  return shape;
}

void Lookup::evaluate(Operands inputs, Result& result) const {
  const int64_t rows = inputs[0].shape()[table_axis];
  Gather{table_axis, resolved_indices(inputs[1].tensor, rows)}.evaluate(inputs, result);
}

std::string_view Scatter::merge_name() const {
  constexpr std::array kNames = {"none", "add", "mul", "max", "min"};
  return kNames[merge];
}

double Scatter::merged(double held, double update) const {
  switch (merge) {
    case kAdd:
      return held + update;
    case kMul:
      return held * update;
    case kMax:
      return std::max(held, update);
    case kMin:
      return std::min(held, update);
    default:
      return update;
  }
}

Shape Scatter::infer(Shapes inputs) const {
  expect_input_count(inputs, 3);
  if (Lookup{0}.infer(inputs.first(2)) != inputs[2]) {
    refuse("the updates {} do not fit the indices {} and the data {}", to_string(inputs[2]),
           to_string(inputs[1]), to_string(inputs[0]));
  }
  return inputs[0];
}

void Scatter::evaluate(Operands inputs, Result& result) const {
  const Shape& shape = inputs[0].shape();
  std::vector<double> values = inputs[0].reals();
  const std::vector<double> updates = inputs[2].reals();
  const int64_t run = extent(shape, 1, shape.size());
  int64_t from = 0;
  for (const int64_t row : resolved_indices(inputs[1].tensor, shape[0])) {
    for (double& held : std::span(values).subspan(row * run, run))
      held = merged(held, updates[from++]);
  }
  for (int64_t i = 0; i < std::ssize(values); ++i) result.set(i, {values[i]});
}

void TopIndices::rank(std::span<const double> values, std::span<int64_t> order) const {
  // NaN counts as the largest value, so that the order is total.
  const auto is_below = [](double a, double b) { return std::isnan(b) ? !std::isnan(a) : a < b; };
  const auto precedes = [&](int64_t a, int64_t b) {
    if (is_below(values[a], values[b])) return !takes_largest;
    return is_below(values[b], values[a]) ? takes_largest : a < b;
  };
  std::iota(order.begin(), order.end(), 0);
  if (count == 1) {
    order[0] = *std::min_element(order.begin(), order.end(), precedes);
  } else {
    std::partial_sort(order.begin(), order.begin() + count, order.end(), precedes);
  }
}

std::string TopIndices::describe() const {
  if (count == 1) return fmt::format("axis={}", axis);
  return fmt::format("axis={} {}={}", axis, takes_largest ? "largest" : "smallest", count);
}

Shape TopIndices::infer(Shapes inputs) const {
  expect_input_count(inputs, 1);
  Shape shape = inputs[0];
  int64_t& size = shape[resolve_axis(axis, shape.size())];
  if (count < 0 || count > size) refuse("it takes {} values of {}", count, size);
  size = count;
  return shape;
}

void TopIndices::evaluate(Operands inputs, Result& result) const {
  const Shape& shape = inputs[0].shape();
  const std::vector<double> values = inputs[0].reals();
  const int64_t size = shape[axis];
  const int64_t run = extent(shape, axis + 1, shape.size());
  std::vector<double> line(size);
  std::vector<int64_t> order(size);
  for (int64_t outer = 0; outer < extent(shape, 0, axis); ++outer) {
    for (int64_t inner = 0; inner < run; ++inner) {
      for (int64_t i = 0; i < size; ++i) line[i] = values[(outer * size + i) * run + inner];
      rank(line, order);
      for (int64_t i = 0; i < count; ++i)
        result.set((outer * count + i) * run + inner, {static_cast<double>(order[i])});
    }
  }
}

}  // namespace dunnock
