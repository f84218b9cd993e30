#include "dunnock/tensor.h"

#include <array>
#include <cmath>
#include <limits>

#include "core/error.h"
#include "core/pages.h"
#include "core/shape.h"

namespace dunnock {
namespace {

struct DTypeFacts {
  std::string_view name;
  size_t size;
};

constexpr std::array<DTypeFacts, 8> kDTypes = {{{"float32", 4},
                                                {"float16", 2},
                                                {"int8", 1},
                                                {"uint8", 1},
                                                {"int16", 2},
                                                {"int32", 4},
                                                {"int64", 8},
                                                {"bool", 1}}};

double from_half(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double magnitude = std::ldexp(exponent == 0 ? 2 * fraction : 1024 + fraction, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

uint16_t to_half(double value) {
  if (std::isnan(value)) return 0x7e00;
  const double magnitude = std::min(std::abs(value), 65536.0);
  const int exponent = std::ilogb(std::max(magnitude, 0x1p-14));
  // A fraction that rounds up to 2048 carries into the exponent, as far as infinity.
  const auto fraction = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return (std::signbit(value) ? 0x8000 : 0) | (((exponent + 14) << 10) + fraction);
}

template <typename T>
T saturated(double value) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return 0;
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<T>(std::max(value, static_cast<double>(Limits::min())));
}

template <typename T>
const T& element(const std::vector<std::byte>& bytes, int64_t index) {
  return reinterpret_cast<const T*>(bytes.data())[index];
}

template <typename T>
void store(std::vector<std::byte>& bytes, int64_t index, T value) {
  reinterpret_cast<T*>(bytes.data())[index] = value;
}

void reserve_pages(std::vector<std::byte>& bytes, size_t size) {
  // A run's inputs and outputs are smaller, and mostly reuse memory that is mapped already.
  constexpr size_t kLikelyFresh = 1 << 20;
  bytes.reserve(size);
  if (size >= kLikelyFresh) prefault(bytes.data(), size);
}

}  // namespace

std::string_view name_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].name; }
size_t size_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].size; }

Tensor::Tensor(DType dtype, Shape shape) : dtype_(dtype), shape_(std::move(shape)) {
  const size_t size = element_count(shape_) * size_of(dtype);
  reserve_pages(bytes_, size);
  bytes_.resize(size);
}

Tensor::Tensor(DType dtype, Shape shape, std::span<const std::byte> bytes)
    : dtype_(dtype), shape_(std::move(shape)) {
  const size_t wanted = element_count(shape_) * size_of(dtype);
  if (bytes.size() != wanted) {
    refuse("{}{} takes {} bytes, but there are {}", name_of(dtype), to_string(shape_), wanted,
           bytes.size());
  }
  reserve_pages(bytes_, wanted);
  bytes_.assign(bytes.begin(), bytes.end());
}

double Tensor::get(int64_t index) const {
  switch (dtype_) {
    case DType::kFloat32:
      return element<float>(bytes_, index);
    case DType::kFloat16:
      return from_half(element<uint16_t>(bytes_, index));
    case DType::kInt8:
      return element<int8_t>(bytes_, index);
    case DType::kUint8:
      return element<uint8_t>(bytes_, index);
    case DType::kInt16:
      return element<int16_t>(bytes_, index);
    case DType::kInt32:
      return element<int32_t>(bytes_, index);
    case DType::kInt64:
      return static_cast<double>(element<int64_t>(bytes_, index));
    case DType::kBool:
      return element<uint8_t>(bytes_, index) != 0 ? 1 : 0;
  }
  return 0;
}

void Tensor::set(int64_t index, double value) {
  switch (dtype_) {
    case DType::kFloat32:
      return store(bytes_, index, static_cast<float>(value));
    case DType::kFloat16:
      return store(bytes_, index, to_half(value));
    case DType::kInt8:
      return store(bytes_, index, saturated<int8_t>(value));
    case DType::kUint8:
      return store(bytes_, index, saturated<uint8_t>(value));
    case DType::kInt16:
      return store(bytes_, index, saturated<int16_t>(value));
    case DType::kInt32:
      return store(bytes_, index, saturated<int32_t>(value));
    case DType::kInt64:
      return store(bytes_, index, saturated<int64_t>(value));
    case DType::kBool:
      return store(bytes_, index, static_cast<uint8_t>(value != 0));
  }
}

void Tensor::reshape(Shape shape) {
  if (element_count(shape) != size()) {
    refuse("a tensor of shape {} cannot take the shape {}", to_string(shape_), to_string(shape));
  }
  shape_ = std::move(shape);
}

void Tensor::expect_dtype(DType wanted) const {
  if (dtype_ != wanted) refuse("the tensor holds {}, not {}", name_of(dtype_), name_of(wanted));
}

}  // namespace dunnock
