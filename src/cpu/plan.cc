#include "cpu/plan.h"

#include <cstring>

namespace dunnock::cpu {
namespace {

/// Calls visit(offset in the plain tensor, stored offset, bytes) for each run of channels.
template <typename Visit>
void for_each_run(const Stored& stored, Visit&& visit) {
  for (int64_t channel = 0; channel < stored.channels; channel += stored.block_channels) {
    const int64_t bytes =
        std::min(stored.block_channels, stored.channels - channel) * stored.element_bytes;
    const int64_t block = stored.offset(0, channel);
    for (int64_t pixel = 0; pixel < stored.pixels; ++pixel) {
      visit((pixel * stored.channels + channel) * stored.element_bytes,
            block + pixel * stored.pixel_bytes(), bytes);
    }
  }
}

void copy_elements(const std::byte* from, std::byte* to, int64_t bytes, bool flips) {
  std::memcpy(to, from, bytes);
  for (int64_t i = 0; flips && i < bytes; ++i) to[i] ^= std::byte{128};
}

}  // namespace

Tensor read_stored(const Stored& stored, const std::byte* data, const Value& value) {
  Tensor tensor(value.encoding.dtype, value.shape);
  for_each_run(stored, [&](int64_t plain, int64_t at, int64_t bytes) {
    copy_elements(data + at, tensor.bytes().data() + plain, bytes, is_flipped(value));
  });
  return tensor;
}

void write_stored(const Tensor& tensor, const Value& value, const Stored& stored, std::byte* data) {
  for_each_run(stored, [&](int64_t plain, int64_t at, int64_t bytes) {
    copy_elements(tensor.bytes().data() + plain, data + at, bytes, is_flipped(value));
  });
}

}  // namespace dunnock::cpu
