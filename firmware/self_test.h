// Runs a model on fixed noise and compares a checksum of each layer with the compiler's. The
// compiler makes both the noise and the checksums with these functions.
#pragma once

#include <stdint.h>

namespace dunnock {
namespace firmware {

inline uint32_t hashed(uint32_t x) {
  x = (x + 1) * 0x9E3779B1U;
  x = (x ^ x >> 15) * 0x85EBCA77U;
  return x ^ x >> 13;
}

/// The bytes from `offset` on of an input: any codes, or floats between -1 and 1.
inline void make_noise(bool is_float, int32_t offset, void* data, int32_t bytes) {
  for (int32_t i = 0; i < bytes; ++i) {
    const auto place = static_cast<uint32_t>(offset + i);
    uint32_t byte = hashed(place) >> 24;
    if (is_float && place % 4 == 3) byte = (byte & 0x80) | 0x3E;
    static_cast<uint8_t*>(data)[i] = static_cast<uint8_t>(byte);
  }
}

/// Floats, and codes that come from floats, differ a little between compilers. So their checksum
/// is a sum with random signs, which small errors hardly move.
struct LayerCheck {
  enum : int32_t { kExactBytes = -1, kCloseCodes = -2 };

  /// One of the above or, for floats, the biased exponent of the largest.
  int32_t kind;
  int32_t checksum;
  int32_t tolerance;

  /// A float as a whole number of up to 16 bits, by integer arithmetic.
  int32_t fixed_point(const uint8_t* bytes) const {
    const int32_t exponent = (bytes[3] & 0x7F) << 1 | bytes[2] >> 7;
    if (exponent == 0 || exponent == 0xFF || exponent < kind - 16) return 0;
    const int32_t mantissa = (bytes[2] | 0x80) << 8 | bytes[1];
    const int32_t size = exponent > kind ? mantissa << 1 : mantissa >> (kind - exponent);
    return bytes[3] < 0x80 ? size : -size;
  }

  /// The checksums of a layer's parts add up, in any order.
  uint32_t checksum_of(int32_t offset, const void* data, int32_t count) const {
    const auto* bytes = static_cast<const uint8_t*>(data);
    uint32_t sum = 0;
    for (int32_t i = 0; i < count; i += kind < 0 ? 1 : 4) {
      const uint32_t random = hashed(static_cast<uint32_t>(offset + i));
      if (kind == kExactBytes) {
        sum += (bytes[i] + 1U) * (random | 1);
      } else {
        const int32_t value = kind < 0 ? static_cast<int8_t>(bytes[i]) : fixed_point(bytes + i);
        sum += static_cast<uint32_t>(random >> 31 == 0 ? value : -value);
      }
    }
    return sum;
  }

  bool accepts(uint32_t sum) const {
    const auto slack = static_cast<uint32_t>(tolerance);
    return sum - static_cast<uint32_t>(checksum) + slack <= 2 * slack;
  }
};

template <int kLayers>
class SelfTest {
 public:
  explicit SelfTest(const LayerCheck* checks) : checks_(checks), sums_() {}

  static void observe(void* self, int layer, int32_t offset, const void* data, int32_t bytes) {
    auto& test = *static_cast<SelfTest*>(self);
    test.sums_[layer] += test.checks_[layer].checksum_of(offset, data, bytes);
  }

  /// -1 if there is none.
  int first_wrong_layer() const {
    for (int layer = 0; layer < kLayers; ++layer) {
      if (!checks_[layer].accepts(sums_[layer])) return layer;
    }
    return -1;
  }

 private:
  const LayerCheck* checks_;
  uint32_t sums_[unsigned{kLayers}];
};

}  // namespace firmware
}  // namespace dunnock
