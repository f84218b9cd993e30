#include "graph/ops/movement.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/error.h"

namespace dunnock {
namespace {

void read_view(const Operand& input, const StridedView& view, Result& result) {
  const std::vector<double> values = input.reals();
  view.for_each([&](int64_t i, int64_t from) { result.set(i, {values[from]}); });
}

void write_view(const Operand& input, const StridedView& view, Result& result) {
  const std::vector<double> values = input.reals();
  view.for_each([&](int64_t i, int64_t to) { result.set(to, {values[i]}); });
}

void expect_axis(int axis, const Shape& shape) {
  if (axis < 0 || axis >= std::ssize(shape))
    refuse("the shape {} has no axis {}", to_string(shape), axis);
}

void expect_index(int64_t index, int axis, const Shape& shape) {
  if (index < 0 || index >= shape[axis]) {
    refuse("the shape {} has no index {} on axis {}", to_string(shape), index, axis);
  }
}

}  // namespace

Shape Reshape::infer(Shapes inputs) const {
  expect_input_count(inputs, 1);
  const int64_t count = element_count(inputs[0]);
  Shape output = shape;
  if (const auto free = std::find(output.begin(), output.end(), -1); free != output.end()) {
    *free = 1;
    *free = count / std::max<int64_t>(1, element_count(output));
  }
  if (element_count(output) != count) {
    refuse("the shape {} cannot become {}", to_string(inputs[0]), to_string(shape));
  }
  return output;
}

void Reshape::evaluate(Operands inputs, Result& result) const {
  read_view(inputs[0], StridedView::whole(result.shape()), result);
}

std::string Transpose::describe() const { return fmt::format("{}", fmt::join(permutation, ",")); }

Shape Transpose::infer(Shapes inputs) const {
  expect_input_count(inputs, 1);
  std::vector<int> axes(inputs[0].size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::is_permutation(axes.begin(), axes.end(), permutation.begin(), permutation.end())) {
    refuse("{} is not an order of the axes of {}", describe(), to_string(inputs[0]));
  }
  return view(inputs[0]).shape;
}

void Transpose::evaluate(Operands inputs, Result& result) const {
  read_view(inputs[0], view(inputs[0].shape()), result);
}

StridedView Slice::view(const Shape& input) const {
  StridedView view = StridedView::whole(input);
  view.offset = start * view.strides[axis];
  view.shape[axis] = count;
  view.strides[axis] *= step;
  return view;
}

std::string Slice::describe() const {
  return fmt::format("axis={} start={} count={} step={}", axis, start, count, step);
}

Shape Slice::infer(Shapes inputs) const {
  expect_input_count(inputs, 1);
  expect_axis(axis, inputs[0]);
  if (count < 0 || count > kMaxElements || step < -kMaxElements || step > kMaxElements ||
      start < -1 || start > kMaxElements) {
    refuse("{} is out of range", describe());
  }
  if (count > 0) {
    expect_index(start, axis, inputs[0]);
    expect_index(start + (count - 1) * step, axis, inputs[0]);
  }
  return view(inputs[0]).shape;
}

void Slice::evaluate(Operands inputs, Result& result) const {
  read_view(inputs[0], view(inputs[0].shape()), result);
}

std::string Gather::describe() const {
  return fmt::format("axis={} count={}", axis, indices.size());
}

Shape Gather::infer(Shapes inputs) const {
  expect_input_count(inputs, 1);
  Shape shape = inputs[0];
  expect_axis(axis, shape);
  for (const int64_t index : indices) expect_index(index, axis, shape);
  shape[axis] = std::ssize(indices);
  return shape;
}

void Gather::evaluate(Operands inputs, Result& result) const {
  const Shape& shape = inputs[0].shape();
  const std::vector<double> values = inputs[0].reals();
  const int64_t run = extent(shape, axis + 1, shape.size());
  int64_t to = 0;
  for (int64_t outer = 0; outer < extent(shape, 0, axis); ++outer) {
    for (const int64_t index : indices) {
      const int64_t from = (outer * shape[axis] + index) * run;
      for (int64_t i = 0; i < run; ++i) result.set(to++, {values[from + i]});
    }
  }
}

std::string Concat::describe() const { return fmt::format("axis={}", axis); }

Shape Concat::infer(Shapes inputs) const {
  if (inputs.empty()) refuse("it has no input");
  Shape shape = inputs[0];
  expect_axis(axis, shape);
  for (const Shape& next : inputs.subspan(1)) {
    Shape aligned = next;
    if (aligned.size() == shape.size()) aligned[axis] = shape[axis];
    if (aligned != shape) {
      refuse("the shapes {} and {} do not join on axis {}", to_string(inputs[0]), to_string(next),
             axis);
    }
    shape[axis] += next[axis];
  }
  return shape;
}

void Concat::evaluate(Operands inputs, Result& result) const {
  int64_t start = 0;
  for (const Operand& input : inputs) {
    const Slice place{axis, start, input.shape()[axis]};
    write_view(input, place.view(result.shape()), result);
    start += place.count;
  }
}

StridedView Pad::interior(const Shape& input) const {
  StridedView view = StridedView::whole(infer({&input, 1}));
  view.shape = input;
  for (size_t axis = 0; axis < input.size(); ++axis)
    view.offset += before[axis] * view.strides[axis];
  return view;
}

std::string Pad::describe() const {
  return fmt::format("before={} after={} value={}", to_string(before), to_string(after), value);
}

Shape Pad::infer(Shapes inputs) const {
  expect_input_count(inputs, 1);
  Shape shape = inputs[0];
  const auto fits = [&](const std::vector<int64_t>& cells) {
    return cells.size() == shape.size() && std::all_of(cells.begin(), cells.end(), [](int64_t n) {
             return n >= 0 && n <= kMaxElements;
           });
  };
  if (!fits(before) || !fits(after))
    refuse("{} does not fit the shape {}", describe(), to_string(shape));
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] += before[axis] + after[axis];
  return shape;
}

void Pad::evaluate(Operands inputs, Result& result) const {
  const int64_t count = element_count(result.shape());
  for (int64_t i = 0; i < count; ++i) result.set(i, {value});
  write_view(inputs[0], interior(inputs[0].shape()), result);
}

}  // namespace dunnock
