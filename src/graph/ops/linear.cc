#include "graph/ops/linear.h"

#include "core/error.h"

namespace dunnock {
namespace {

/// The factors of a sum of products. Quantized ones stay whole numbers, so their sums are exact.
class Products {
 public:
  Products(Operands inputs, const Result& result)
      : inputs_(inputs),
        is_quantized_(result.encoding().is_quantized()),
        left_(factors(inputs[0])),
        right_(factors(inputs[1])) {}

  const double* left() const { return left_.data(); }
  const double* right() const { return right_.data(); }

  Real real(double sum, int64_t channel) const {
    if (!is_quantized_) return {sum};
    return {sum, double{inputs_[0].encoding.scale()} * inputs_[1].encoding.scale(channel)};
  }

 private:
  std::vector<double> factors(const Operand& operand) const {
    return is_quantized_ ? steps_of(operand.tensor, operand.encoding) : operand.reals();
  }

  Operands inputs_;
  bool is_quantized_;
  std::vector<double> left_;
  std::vector<double> right_;
};

/// Four terms at a time, so that few additions wait for the one before.
double dot(const double* a, int64_t a_stride, const double* b, int64_t count) {
  const auto term = [&](int64_t i) { return a[i * a_stride] * b[i]; };
  double sum = 0;
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) sum += (term(i) + term(i + 1)) + (term(i + 2) + term(i + 3));
  for (; i < count; ++i) sum += term(i);
  return sum;
}

void expect_weights_and_bias(Shapes inputs, size_t weight_rank) {
  expect_input_count(inputs, 3);
  if (inputs[1].size() != weight_rank || element_count(inputs[1]) == 0) {
    refuse("its weights have the shape {}, but need {} axes, none empty", to_string(inputs[1]),
           weight_rank);
  }
  if (inputs[2] != Shape{inputs[1][0]}) {
    refuse("its bias has the shape {}, but it has {} outputs", to_string(inputs[2]), inputs[1][0]);
  }
}

Shape leading_axes(const Shape& matrices) { return {matrices.begin(), matrices.end() - 2}; }

}  // namespace

std::string Conv::describe() const {
  return window.describe() + (groups > 1 ? fmt::format(" groups={}", groups) : "");
}

Shape Conv::infer(Shapes inputs) const {
  expect_weights_and_bias(inputs, 4);
  const ImageShape input = ImageShape::of(inputs[0], window.layout);
  const Shape& weights = inputs[1];
  if (groups < 1 || weights[0] % groups != 0 || weights[3] * groups != input.channels) {
    refuse("its input has {} channels, but its weights make {} from {} groups of {}",
           input.channels, weights[0], groups, weights[3]);
  }
  if (weights[1] != window.y.size || weights[2] != window.x.size) {
    refuse("its window is {}x{}, but its weights are {}x{}", window.y.size, window.x.size,
           weights[1], weights[2]);
  }
  return window.output(input, weights[0]).shape();
}

void Conv::evaluate(Operands inputs, Result& result) const {
  const ImageShape input = ImageShape::of(inputs[0].shape(), window.layout);
  const ImageShape output = ImageShape::of(result.shape(), window.layout);
  const Products products(inputs, result);
  const std::vector<double> bias = inputs[2].reals();
  const int64_t depth = input.channels / groups;
  const int64_t channel_stride = input.index(0, 0, 0, 1);
  for_each_pixel(output, [&](int64_t sample, int64_t y, int64_t x) {
    for (int64_t channel = 0; channel < output.channels; ++channel) {
      const int64_t first_input = channel / (output.channels / groups) * depth;
      const double* weights = products.right() + channel * window.taps() * depth;
      double sum = bias[channel];
      window.for_each_tap(input, y, x, [&](int64_t tap, int64_t row, int64_t column) {
        sum += dot(products.left() + input.index(sample, row, column, first_input), channel_stride,
                   weights + tap * depth, depth);
      });
      result.set(output.index(sample, y, x, channel), products.real(sum, channel));
    }
  });
}

Shape Dense::infer(Shapes inputs) const {
  expect_weights_and_bias(inputs, 2);
  Shape shape = inputs[0];
  if (shape.empty() || shape.back() != inputs[1][1]) {
    refuse("its input has the shape {}, but its weights take rows of {}", to_string(shape),
           inputs[1][1]);
  }
  shape.back() = inputs[1][0];
  return shape;
}

void Dense::evaluate(Operands inputs, Result& result) const {
  const Products products(inputs, result);
  const std::vector<double> bias = inputs[2].reals();
  const int64_t channels = inputs[1].shape()[0];
  const int64_t depth = inputs[1].shape()[1];
  for (int64_t row = 0; row < inputs[0].tensor.size() / depth; ++row) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const double sum =
          dot(products.left() + row * depth, 1, products.right() + channel * depth, depth);
      result.set(row * channels + channel, products.real(sum + bias[channel], channel));
    }
  }
}

Shape MatMul::infer(Shapes inputs) const {
  expect_input_count(inputs, 2);
  const Shape& a = inputs[0];
  const Shape& b = inputs[1];
  if (a.size() < 2 || b.size() < 2 || a.back() != b[b.size() - 2]) {
    refuse("matrices of the shapes {} and {} do not multiply", to_string(a), to_string(b));
  }
  Shape shape = broadcast(leading_axes(a), leading_axes(b));
  shape.insert(shape.end(), {a[a.size() - 2], b.back()});
  return shape;
}

void MatMul::evaluate(Operands inputs, Result& result) const {
  const Products products(inputs, result);
  const Shape batch = leading_axes(result.shape());
  const int64_t rows = result.shape()[batch.size()];
  const int64_t columns = result.shape().back();
  const int64_t depth = inputs[0].shape().back();
  std::vector<const double*> lefts;
  StridedView::broadcast(leading_axes(inputs[0].shape()), batch)
      .for_each([&](int64_t, int64_t matrix) {
        lefts.push_back(products.left() + matrix * rows * depth);
      });
  StridedView::broadcast(leading_axes(inputs[1].shape()), batch)
      .for_each([&](int64_t i, int64_t matrix) {
        const double* right = products.right() + matrix * depth * columns;
        for (int64_t cell = 0; cell < rows * columns; ++cell) {
          const double sum = depth == 0 ? 0
                                        : dot(right + cell % columns, columns,
                                              lefts[i] + cell / columns * depth, depth);
          result.set(i * rows * columns + cell, products.real(sum, 0));
        }
      });
}

}  // namespace dunnock
