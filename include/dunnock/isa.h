#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace dunnock {

/// The instruction sets that the host engine has kernels for. All give the same integers.
enum class Isa : uint8_t { kPortable, kAvx2, kAvx512, kNeon };

/// "portable", "avx2", "avx512" or "neon".
std::string_view name_of(Isa isa);

/// Those that this machine runs, fastest first.
std::vector<Isa> available_isas();

}  // namespace dunnock
