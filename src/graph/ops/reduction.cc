#include "graph/ops/reduction.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.h"

namespace dunnock {
namespace {

/// Dequantized values are multiples of one scale, so their sum is exact.
class Reducer {
 public:
  explicit Reducer(Reduction reduction) : reduction_(reduction) {
    if (reduction == Reduction::kMax) value_ = -INFINITY;
    if (reduction == Reduction::kMin) value_ = INFINITY;
  }

  void add(double value) {
    ++count_;
    if (reduction_ == Reduction::kMax) {
      value_ = std::max(value_, value);
    } else if (reduction_ == Reduction::kMin) {
      value_ = std::min(value_, value);
    } else {
      value_ += value;
    }
  }

  Real result() const {
    return {.a = value_, .divisor = reduction_ == Reduction::kMean ? count_ : 1};
  }

 private:
  Reduction reduction_;
  double value_ = 0;
  double count_ = 0;
};

void expect_no_window_in_padding(const Slide& slide, int64_t input_size) {
  const int64_t output_size = slide.output_size(input_size);
  for (int64_t output = 0; output < output_size; ++output) {
    const int64_t first_inside =
        ceil_div(std::max<int64_t>(0, -slide.position(output, 0)), slide.dilation);
    if (first_inside >= slide.size || slide.position(output, first_inside) >= input_size) {
      refuse("one of its windows lies wholly in the padding");
    }
  }
}

}  // namespace

Shape Pool::infer(Shapes inputs) const {
  expect_input_count(inputs, 1);
  ensure(reduction == Reduction::kMax || reduction == Reduction::kMean, "a pool is max or mean");
  const ImageShape input = ImageShape::of(inputs[0], window.layout);
  expect_no_window_in_padding(window.y, input.height);
  expect_no_window_in_padding(window.x, input.width);
  return window.output(input, input.channels).shape();
}

void Pool::evaluate(Operands inputs, Result& result) const {
  const ImageShape input = ImageShape::of(inputs[0].shape(), window.layout);
  const ImageShape output = ImageShape::of(result.shape(), window.layout);
  const std::vector<double> values = inputs[0].reals();
  for_each_pixel(output, [&](int64_t sample, int64_t y, int64_t x) {
    for (int64_t channel = 0; channel < output.channels; ++channel) {
      Reducer reducer(reduction);
      window.for_each_tap(input, y, x, [&](int64_t, int64_t row, int64_t column) {
        reducer.add(values[input.index(sample, row, column, channel)]);
      });
      result.set(output.index(sample, y, x, channel), reducer.result());
    }
  });
}

std::string_view Reduce::name() const {
  constexpr std::array kNames = {"ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin"};
  return kNames[static_cast<size_t>(reduction)];
}

std::string Reduce::describe() const { return fmt::format("axes={}", fmt::join(axes, ",")); }

Shape Reduce::infer(Shapes inputs) const {
  expect_input_count(inputs, 1);
  Shape shape = inputs[0];
  int previous = -1;
  for (const int axis : axes) {
    if (axis <= previous || axis >= std::ssize(shape)) {
      refuse("{} does not fit the shape {}", describe(), to_string(inputs[0]));
    }
    shape[previous = axis] = 1;
  }
  return shape;
}

void Reduce::evaluate(Operands inputs, Result& result) const {
  const std::vector<double> values = inputs[0].reals();
  std::vector<Reducer> reducers(element_count(result.shape()), Reducer(reduction));
  StridedView::broadcast(result.shape(), inputs[0].shape()).for_each([&](int64_t i, int64_t cell) {
    reducers[cell].add(values[i]);
  });
  for (int64_t i = 0; i < std::ssize(reducers); ++i) result.set(i, reducers[i].result());
}

}  // namespace dunnock
