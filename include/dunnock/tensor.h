#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace dunnock {

enum class DType : uint8_t { kFloat32, kFloat16, kInt8, kUint8, kInt16, kInt32, kInt64, kBool };

/// NumPy's name for the type, such as "float32".
std::string_view name_of(DType dtype);
size_t size_of(DType dtype);

template <typename T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>)
    return DType::kFloat32;
  else if constexpr (std::is_same_v<T, int8_t>)
    return DType::kInt8;
  else if constexpr (std::is_same_v<T, uint8_t>)
    return DType::kUint8;
  else if constexpr (std::is_same_v<T, int16_t>)
    return DType::kInt16;
  else if constexpr (std::is_same_v<T, int32_t>)
    return DType::kInt32;
  else {
    static_assert(std::is_same_v<T, int64_t>, "no tensor holds this type");
    return DType::kInt64;
  }
}

using Shape = std::vector<int64_t>;

constexpr size_t kMaxRank = 8;
constexpr int64_t kMaxElements = int64_t{1} << 29;

/// Throws Error for a negative size, and past kMaxRank or kMaxElements.
int64_t element_count(const Shape& shape);

/// A dense row-major array that owns its elements.
class Tensor {
 public:
  Tensor() = default;
  /// Filled with zeros.
  Tensor(DType dtype, Shape shape);
  /// Copies little-endian elements. Throws Error unless they fill the shape exactly.
  Tensor(DType dtype, Shape shape, std::span<const std::byte> bytes);
  template <typename T>
  Tensor(Shape shape, const std::vector<T>& values)
      : Tensor(dtype_of<T>(), std::move(shape), std::as_bytes(std::span(values))) {}

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return static_cast<int64_t>(bytes_.size() / size_of(dtype_)); }

  std::span<std::byte> bytes() { return bytes_; }
  std::span<const std::byte> bytes() const { return bytes_; }

  /// Throws Error unless the tensor holds T.
  template <typename T>
  std::span<T> values() {
    expect_dtype(dtype_of<T>());
    return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }
  template <typename T>
  std::span<const T> values() const {
    expect_dtype(dtype_of<T>());
    return {reinterpret_cast<const T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

  /// One element of any type, by its row-major index.
  double get(int64_t index) const;
  /// Integer types truncate and saturate, and take NaN as 0.
  void set(int64_t index, double value);

  /// Throws Error unless the new shape has as many elements.
  void reshape(Shape shape);

  bool operator==(const Tensor&) const = default;

 private:
  void expect_dtype(DType wanted) const;

  DType dtype_ = DType::kFloat32;
  Shape shape_ = {0};
  std::vector<std::byte> bytes_;
};

}  // namespace dunnock
