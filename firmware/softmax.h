// The integer algorithm that defines a quantized softmax, on the host and on every device.
#pragma once

#include <stdint.h>

namespace dunnock {
namespace firmware {

constexpr int kSoftmaxPowerBits = 30;
constexpr int kSoftmaxStepBits = 10;

struct SoftmaxTable {
  /// powers[d] is exp(-d * input scale), with kSoftmaxPowerBits fraction bits.
  uint32_t powers[256];
  /// 1 / output scale, with kSoftmaxStepBits fraction bits.
  uint32_t steps_in_one;
  int32_t zero_point;
};

/// One row of `count` codes that lie `stride` apart. The result is within one step of the real
/// softmax. `output` may be `input`.
inline void softmax(const SoftmaxTable& table, const int8_t* input, int8_t* output, int32_t count,
                    int32_t stride) {
  int32_t largest = -128;
  for (int32_t i = 0; i < count; ++i) {
    if (input[i * stride] > largest) largest = input[i * stride];
  }
  uint64_t total = 0;
  for (int32_t i = 0; i < count; ++i) total += table.powers[largest - input[i * stride]];
  if (total == 0) return;

  const auto share =
      static_cast<uint32_t>((uint64_t{table.steps_in_one} << kSoftmaxPowerBits) / total);
  constexpr int kShift = kSoftmaxPowerBits + kSoftmaxStepBits;
  for (int32_t i = 0; i < count; ++i) {
    const uint64_t steps = uint64_t{table.powers[largest - input[i * stride]]} * share;
    const int32_t code =
        static_cast<int32_t>((steps + (uint64_t{1} << (kShift - 1))) >> kShift) + table.zero_point;
    output[i * stride] = static_cast<int8_t>(code > 127 ? 127 : code);
  }
}

}  // namespace firmware
}  // namespace dunnock
