// Four-bit codes as ONNX and TFLite store them: two to a byte, the low half first, across rows.
#pragma once

#include <string>
#include <string_view>

#include "dunnock/tensor.h"

namespace dunnock {

inline int64_t nibble_bytes(int64_t codes) { return (codes + 1) / 2; }

/// One int8 or uint8 for each code. Refuses bytes that do not fill the shape exactly.
Tensor unpack_nibbles(DType dtype, const Shape& shape, std::string_view bytes);
std::string pack_nibbles(const Tensor& codes);

}  // namespace dunnock
