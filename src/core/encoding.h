#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "core/real.h"
#include "dunnock/tensor.h"

namespace dunnock {

/// Bounds on a real result: a fused ReLU, ReLU6 or Clip.
struct Clamp {
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();

  bool is_open() const { return *this == Clamp{}; }
  bool operator==(const Clamp&) const = default;
};

struct CodeRange {
  int32_t lowest;
  int32_t highest;
  bool operator==(const CodeRange&) const = default;
};

/// How stored elements stand for real numbers. With scales, real = scale * (code - zero_point);
/// without, each element stands for itself.
struct Encoding {
  DType dtype = DType::kFloat32;
  /// One for the tensor or, for a constant, one for each index along `axis` or for each block.
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  int axis = 0;
  /// If not 0, each run of this many along `axis` has a scale, in the order of scale_shape().
  int64_t block_size = 0;
  /// Codes and zero points need four bits. Files and kernels pack them; a Tensor gives each a byte.
  bool is_four_bit = false;

  static Encoding int8(float scale, int32_t zero_point) {
    return {DType::kInt8, {scale}, {zero_point}};
  }

  bool is_quantized() const { return !scales.empty(); }
  /// True of blocks as well, which always come with several scales.
  bool is_per_axis() const { return scales.size() > 1; }
  bool has_blocks() const { return block_size > 0; }
  float scale(int64_t channel = 0) const { return scales[is_per_axis() ? channel : 0]; }
  int32_t zero_point(int64_t channel = 0) const { return zero_points[is_per_axis() ? channel : 0]; }

  /// The one arithmetic: divide by the scale, round half to even, add the zero point, saturate.
  /// NaN becomes the lowest code.
  int32_t code(const Real& value, int64_t channel = 0) const;
  /// As ONNX quantizes a float input: the division is rounded to binary32 first.
  int32_t code_of_float(float value, int64_t channel = 0) const;
  /// The codes that remain under a clamp.
  CodeRange codes(const Clamp& clamp = {}) const;

  /// Whether each index on axis 0 has one scale, as a layer's weights need for integer sums.
  bool is_scaled_by_row() const { return !is_per_axis() || (axis == 0 && !has_blocks()); }

  bool operator==(const Encoding&) const = default;
};

/// "float32", "int8(0.0235,-128)", "int8(16 scales on axis 0)" or "int4(blocks of 32 on axis 1)".
std::string to_string(const Encoding& encoding);

/// The shape of the scales, and of the zero points, of a tensor of this shape.
Shape scale_shape(const Encoding& encoding, const Shape& shape);

/// Refuses scales that are not finite and positive, zero points outside the type, and a count of
/// either that does not fit the shape.
void check_encoding(const Encoding& encoding, const Shape& shape);

/// The int8 encoding that spans [min, max], widened to hold 0 exactly.
Encoding int8_encoding_for(float min, float max);

/// code - zero_point for each element, or the elements themselves if they are not quantized.
std::vector<double> steps_of(const Tensor& tensor, const Encoding& encoding);
/// The real values. They are exact for codes of up to 16 bits.
std::vector<double> reals_of(const Tensor& tensor, const Encoding& encoding);
/// The real values as a float32 tensor.
Tensor dequantized(const Tensor& tensor, const Encoding& encoding);
/// Stores the values of a float tensor in `encoding`, by Encoding::code_of_float.
Tensor quantized(const Tensor& tensor, const Encoding& encoding);

}  // namespace dunnock
