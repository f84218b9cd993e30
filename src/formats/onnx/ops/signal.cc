// Fourier transforms, and the windows and filter banks that go with them.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "formats/compose/fourier.h"
#include "formats/compose/movement.h"
#include "formats/onnx/onnx_node.h"

namespace dunnock::onnx {
namespace {

ValueId import_dft(OnnxNode& node) {
  const Shape shape = node.shape(0);
  const int64_t stated =
      node.has(2) ? node.integer(2) : node.attribute<int64_t>("axis", node.opset < 20 ? 1 : -2);
  const int axis = resolve_axis(stated, shape.size());
  compose::Fourier fourier{shape[axis], node.flag("onesided"), node.flag("inverse")};
  if (fourier.is_one_sided && fourier.is_inverse) fourier.length = 2 * (shape[axis] - 1);
  if (node.has(1)) fourier.length = node.integer(1);
  return compose::fourier_transform(node.builder, node.operand(0), axis, fourier);
}

ValueId import_stft(OnnxNode& node) {
  Builder& builder = node.builder;
  // PyTorch's exporters leave out the axis of a real signal's one part.
  Shape shape = node.shape(0);
  if (shape.size() == 2) shape.push_back(1);
  const int64_t length = node.has(3) ? node.integer(3) : element_count(node.shape(2));
  const std::optional<ValueId> window = node.has(2) ? std::optional(node.operand(2)) : std::nullopt;
  return compose::short_time_transform(builder, compose::reshape(builder, node.operand(0), shape),
                                       window, node.integer(1),
                                       {length, node.flag("onesided", true)});
}

/// The sum of terms[i] * cos(i * angle), as the angle goes once around.
ValueId cosine_window(OnnxNode& node, const std::vector<double>& terms) {
  const int64_t size = node.integer(0);
  expect_foldable({size});
  const auto period = static_cast<double>(node.flag("periodic", true) ? size : size - 1);
  Tensor window(DType::kFloat32, {size});
  for (int64_t cell = 0; cell < size; ++cell) {
    double sum = 0;
    for (int64_t i = 0; i < std::ssize(terms); ++i)
      sum += terms[i] * std::cos(2 * std::numbers::pi * static_cast<double>(i * cell) / period);
    window.set(cell, sum);
  }
  return node.builder.constant(std::move(window));
}

ValueId import_hann(OnnxNode& node) { return cosine_window(node, {0.5, -0.5}); }
ValueId import_hamming(OnnxNode& node) {
  if (node.opset < 29) return cosine_window(node, {25.0 / 46, -21.0 / 46});
  return cosine_window(
      node, {node.attribute<float>("alpha", 0.54F), -node.attribute<float>("beta", 0.46F)});
}
ValueId import_blackman(OnnxNode& node) { return cosine_window(node, {0.42, -0.5, 0.08}); }

/// Triangles whose corners are whole bins, evenly spaced in mels.
ValueId import_mel_matrix(OnnxNode& node) {
  const int64_t bands = node.integer(0);
  const int64_t bins = node.integer(1) / 2 + 1;
  expect_foldable({bins, bands});
  const auto mel = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const double lowest = mel(node.number(3));
  const double step = (mel(node.number(4)) - lowest) / static_cast<double>(bands + 2);
  const double bins_per_hertz = (node.number(1) + 1) / node.number(2);
  const auto corner = [&](int64_t i) {
    const double hertz = 700 * (std::pow(10, (lowest + static_cast<double>(i) * step) / 2595) - 1);
    return std::floor(hertz * bins_per_hertz);
  };
  Tensor matrix(DType::kFloat32, {bins, bands});
  for (int64_t band = 0; band < bands; ++band) {
    const double peak = corner(band + 1);
    const double rise = peak - corner(band);
    const double fall = corner(band + 2) - peak;
    for (int64_t bin = 0; bin < bins; ++bin) {
      const double offset = static_cast<double>(bin) - peak;
      const double height = offset == 0 ? 1 : 1 - std::abs(offset) / (offset < 0 ? rise : fall);
      matrix.set(bin * bands + band, std::max(0.0, height));
    }
  }
  return node.builder.constant(std::move(matrix));
}

}  // namespace

Importers signal_importers() {
  return {
      {"BlackmanWindow", import_blackman},    {"DFT", import_dft},
      {"HammingWindow", import_hamming},      {"HannWindow", import_hann},
      {"MelWeightMatrix", import_mel_matrix}, {"STFT", import_stft},
  };
}

}  // namespace dunnock::onnx
