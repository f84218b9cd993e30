#include "formats/nibbles.h"

#include "core/error.h"
#include "core/shape.h"

namespace dunnock {

Tensor unpack_nibbles(DType dtype, const Shape& shape, std::string_view bytes) {
  const int64_t count = element_count(shape);
  if (std::ssize(bytes) != nibble_bytes(count)) {
    refuse("four-bit values of the shape {} take {} bytes, but there are {}", to_string(shape),
           nibble_bytes(count), bytes.size());
  }
  Tensor tensor(dtype, shape);
  const int sign = dtype == DType::kInt8 ? 8 : 0;
  const auto code = [sign](int nibble) {
    return static_cast<std::byte>(((nibble & 15) ^ sign) - sign);
  };
  std::byte* codes = tensor.bytes().data();
  for (int64_t i = 0; i < count / 2; ++i) {
    codes[2 * i] = code(bytes[i]);
    codes[2 * i + 1] = code(bytes[i] >> 4);
  }
  if (count % 2 == 1) codes[count - 1] = code(bytes.back());
  return tensor;
}

std::string pack_nibbles(const Tensor& codes) {
  const std::span<const std::byte> from = codes.bytes();
  constexpr std::byte kLow{15};
  std::string bytes(nibble_bytes(codes.size()), 0);
  char* to = bytes.data();
  for (size_t i = 0; i < from.size() / 2; ++i)
    to[i] = static_cast<char>((from[2 * i] & kLow) | from[2 * i + 1] << 4);
  if (from.size() % 2 == 1) bytes.back() = static_cast<char>(from.back() & kLow);
  return bytes;
}

}  // namespace dunnock
