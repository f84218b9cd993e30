#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace dunnock {

/// The instruction sets that the host engine has kernels for. All give the same integers.
enum class Isa : uint8_t {
  kPortable,
  kAvx2,
  /// AVX2 with the 8-bit dot product: Alder Lake and later.
  kAvxVnni,
  /// AVX-512 with the 8-bit dot product: Cascade Lake.
  kAvx512Vnni,
  /// That and the byte permute of VBMI: Ice Lake, Zen 4 and later.
  kAvx512,
  kNeon,
};

/// "portable", "avx2", "avxvnni", "avx512vnni", "avx512" or "neon".
std::string_view name_of(Isa isa);

/// Those that this machine runs, fastest first.
std::vector<Isa> available_isas();

}  // namespace dunnock
