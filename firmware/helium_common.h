// What the Helium kernels share with each other and with the compiler that packs their constants.
// Their innermost loops are assembly, shaped by the assembler's conditions and repeats: compilers
// spill the vector registers, and GCC 12 never uses the loop instruction.
#pragma once

#include <stdint.h>

namespace dunnock {
namespace firmware {
namespace helium {

/// Sums are rescaled four channels at a time: a quad.
constexpr int32_t kQuad = 4;
constexpr int32_t kVectorBytes = 16;

/// A sum becomes a code in three steps, which together round once. VQSHL shifts it left; one that
/// saturates is at least 256 codes from zero. VQDMLASH multiplies it and adds the zero point, which
/// leaves kFractionBits bits under the code. VQRSHRN rounds and saturates the upper half of that.
/// (VQSHRN is of no use, as GNU as 2.40 encodes it as VQRSHRN.)
constexpr int32_t kFractionBits = 22;

constexpr int32_t addend_for(int32_t zero_point) { return zero_point * (1 << kFractionBits); }

/// A channel's weights are cut into vectors, of which only the first may be short.
constexpr int32_t vectors_in(int32_t bytes) { return (bytes + kVectorBytes - 1) / kVectorBytes; }
constexpr int32_t first_vector_in(int32_t bytes) { return (bytes - 1) % kVectorBytes + 1; }

/// A depthwise layer interleaves four rows of one column, for 16 channels, into a cell.
constexpr int32_t kCellRows = 4;
constexpr int32_t kCellBytes = kCellRows * kVectorBytes;

constexpr int32_t cells_in_column(int32_t rows) { return (rows + kCellRows - 1) / kCellRows; }

}  // namespace helium
}  // namespace firmware
}  // namespace dunnock

// Defines the assembler macro `move add|sub, to, from, bytes`, for a constant under 2^20.
#define DUNNOCK_HELIUM_BEGIN                    \
  ".macro move op, to, from, bytes\n"           \
  "  \\op\\()w \\to, \\from, #\\bytes & 4095\n" \
  "  .if \\bytes > 4095\n"                      \
  "    \\op \\to, \\to, #\\bytes & ~4095\n"     \
  "  .endif\n"                                  \
  ".endm\n"

// Places the literals, and undefines `move` and the kernel's own macros.
#define DUNNOCK_HELIUM_END(macros) ".ltorg\n .irp name, move, " macros "\n .purgem \\name\n .endr\n"
