#include "formats/compose/fourier.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.h"
#include "formats/compose/linear.h"
#include "formats/compose/math.h"

namespace dunnock::compose {
namespace {

/// Enough for a real signal of 8,192 samples.
constexpr int64_t kMostFourierWeights = int64_t{8192} * 8194;
/// With the zeros that pad a short signal.
constexpr int64_t kLongestTransform = 1 << 20;

int64_t part_count(const Shape& shape) {
  if (shape.size() < 2 || (shape.back() != 1 && shape.back() != 2))
    refuse("its input {} must end in an axis of size 1 or 2", to_string(shape));
  return shape.back();
}

/// The cells that go in, of the `size` that there are.
int64_t cells_read(const Fourier& fourier, int64_t size) {
  if (fourier.length < 1 || fourier.length > kLongestTransform)
    refuse("it transforms {} samples", fourier.length);
  return std::min(
      size, fourier.is_one_sided && fourier.is_inverse ? fourier.length / 2 + 1 : fourier.length);
}

/// [cells out, parts out, cells in, parts in].
Tensor fourier_weights(const Fourier& fourier, int64_t cells, int64_t parts) {
  const int64_t n = fourier.length;
  const bool gives_reals = fourier.is_one_sided && fourier.is_inverse;
  const Shape shape = {fourier.is_one_sided && !gives_reals ? n / 2 + 1 : n, gives_reals ? 1 : 2,
                       cells, parts};
  if (shape[0] * shape[1] * cells * parts > kMostFourierWeights || cells == 0)
    refuse("a transform of {} samples is not supported; the limit is 8192 real ones", n);
  const double turn = (fourier.is_inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(n);
  std::vector<double> cosines(n);
  std::vector<double> sines(n);
  for (int64_t i = 0; i < n; ++i) {
    cosines[i] = std::cos(turn * static_cast<double>(i));
    // Exactly 0 at half a turn, so that the phase of a real bin has no random sign.
    sines[i] = 2 * i == n ? 0 : std::sin(turn * static_cast<double>(i));
  }
  Tensor tensor(DType::kFloat32, shape);
  float* weight = tensor.values<float>().data();
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    const bool is_imaginary = row % shape[1] == 1;
    for (int64_t cell = 0; cell < cells; ++cell) {
      const int64_t angle = row / shape[1] * cell % n;
      const bool has_mirror = gives_reals && cell > 0 && 2 * cell != n;
      const double factor = fourier.is_inverse ? (has_mirror ? 2 : 1) / static_cast<double>(n) : 1;
      *weight++ = static_cast<float>(factor * (is_imaginary ? sines : cosines)[angle]);
      if (parts == 2)
        *weight++ = static_cast<float>(factor * (is_imaginary ? cosines[angle] : -sines[angle]));
    }
  }
  return tensor;
}

}  // namespace

ValueId fourier_transform(Builder& builder, ValueId x, int axis, const Fourier& fourier) {
  const int64_t parts = part_count(builder.shape(x));
  const int inner = static_cast<int>(builder.rank(x)) - 2;
  if (axis > inner) refuse("it transforms the axis of real and imaginary parts");
  const int64_t cells = cells_read(fourier, builder[x].shape[axis]);
  Integers order = axes_from(0, builder.rank(x));
  std::swap(order[axis], order[inner]);
  x = transpose(builder, slice(builder, x, axis, 0, cells), order);

  Tensor weights = fourier_weights(fourier, cells, parts);
  Shape rows = builder.shape(x);
  Shape result = rows;
  rows.pop_back();
  rows.back() = cells * parts;
  std::copy_n(weights.shape().begin(), 2, result.end() - 2);
  weights.reshape({weights.size() / rows.back(), rows.back()});
  x = linear(builder, Dense{}, {reshape(builder, x, rows), builder.constant(std::move(weights))});
  return transpose(builder, reshape(builder, x, result), order);
}

ValueId short_time_transform(Builder& builder, ValueId x, std::optional<ValueId> window,
                             int64_t hop, const Fourier& fourier) {
  const Shape shape = builder.shape(x);
  const int64_t parts = part_count(shape);
  const int64_t length = cells_read(fourier, fourier.length);
  if (shape.size() != 3) refuse("its input {} must have three axes", to_string(shape));
  const Slide slide{.size = length, .stride = hop};
  const int64_t frames = slide.output_size(shape[1]);
  if (window) window = reshape(builder, *window, {length, 1});
  if (window && !builder[*window].is_constant()) {
    x = pick(builder, x, 1, frames * length,
             [&](int64_t i) { return slide.position(i / length, i % length); });
    x = apply(builder, Binary::kMul, reshape(builder, x, {shape[0], frames, length, parts}),
              *window);
    return fourier_transform(builder, x, 2, fourier);
  }
  ValueId weights = builder.constant(fourier_weights(fourier, length, parts));
  if (window) weights = apply(builder, Binary::kMul, weights, *window);
  weights = reshape(builder, weights, {-1, 1, length, parts});
  x = linear(builder, Conv{{.x = slide}}, {unsqueeze(builder, x, {1}), weights});
  return reshape(builder, x, {shape[0], frames, -1, 2});
}

}  // namespace dunnock::compose
