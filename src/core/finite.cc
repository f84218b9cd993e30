#include "core/finite.h"

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "core/error.h"

namespace dunnock {
namespace {

/// Adding 1 to an exponent of all ones carries into the sign. Every sample passes through here, so
/// the loop has no branch and several sums.
template <typename Bits, Bits kExponent>
bool has_full_exponent(std::span<const std::byte> bytes) {
  constexpr size_t kSums = 128 / sizeof(Bits);
  const auto carry = [&](size_t index) {
    Bits bits = 0;
    std::memcpy(&bits, bytes.data() + index * sizeof bits, sizeof bits);
    return static_cast<Bits>((bits & kExponent) + (kExponent & -kExponent));
  };
  const size_t count = bytes.size() / sizeof(Bits);
  std::array<Bits, kSums> sums{};
  size_t done = 0;
  for (; done + kSums <= count; done += kSums) {
#pragma GCC unroll 8
    for (size_t i = 0; i < kSums; ++i) sums[i] |= carry(done + i);
  }
  Bits all = 0;
  for (; done < count; ++done) all |= carry(done);
  for (const Bits sum : sums) all |= sum;
  return all >> (8 * sizeof(Bits) - 1) != 0;
}

}  // namespace

bool is_finite(DType dtype, std::span<const std::byte> elements) {
  if (dtype == DType::kFloat16) return !has_full_exponent<uint16_t, 0x7c00>(elements);
  return dtype != DType::kFloat32 || !has_full_exponent<uint32_t, 0x7f800000>(elements);
}

void expect_finite_sample(std::string_view input, DType dtype,
                          std::span<const std::byte> elements) {
  if (is_finite(dtype, elements)) return;
  const Tensor flat(dtype, {static_cast<int64_t>(elements.size() / size_of(dtype))}, elements);
  int64_t index = 0;
  while (std::isfinite(flat.get(index))) ++index;
  refuse("element {} of the values for '{}' is {}; samples have to be finite numbers", index, input,
         std::isnan(flat.get(index)) ? "NaN" : "infinite");
}

}  // namespace dunnock
