// Tests a hand-written int8 dense layer, with two ways to round its sums.
//
//   c++ -std=c++17 -O2 -I include examples/kernel_check/dense.cc -o dense && ./dense

#include <dunnock/kernel_check.h>

#include <cstdio>

namespace {

namespace check = dunnock::kernel_check;

constexpr int kInputs = 64;
constexpr int kOutputs = 19;

std::vector<double> dense_in_float(const check::Reals& operands) {
  std::vector<double> output = operands[2];
  for (int row = 0; row < kOutputs; ++row) {
    for (int i = 0; i < kInputs; ++i)
      output[row] += operands[0][i] * operands[1][row * kInputs + i];
  }
  return output;
}

/// A 31-bit multiplier and a shift, each rounded, as many microcontroller libraries have it.
int64_t round_twice(int32_t sum, double multiplier) {
  int exponent = 0;
  const int64_t fixed = std::llround(std::ldexp(std::frexp(multiplier, &exponent), 31));
  const int64_t raised = sum * (int64_t{1} << std::max(exponent, 0));
  const int64_t high = (raised * fixed + (1 << 30)) >> 31;
  const int shift = std::max(-exponent, 0);
  const int64_t magnitude = (std::abs(high) + ((int64_t{1} << shift) >> 1)) >> shift;
  return high < 0 ? -magnitude : magnitude;
}

int64_t round_once(int32_t sum, double multiplier) { return std::llrint(sum * multiplier); }

template <int64_t (*kRound)(int32_t, double)>
void dense_in_int8(const check::Inputs& operands, check::Quantized& output) {
  const check::Quantized& input = operands[0];
  const check::Quantized& weights = operands[1];
  for (int row = 0; row < kOutputs; ++row) {
    int32_t sum = operands[2].sums[row];
    for (int i = 0; i < kInputs; ++i) {
      sum += (input.codes[i] - input.zero_point) * weights.codes[row * kInputs + i];
    }
    const int64_t steps = kRound(sum, input.scale() * weights.scale(row) / output.scale());
    output.codes[row] =
        static_cast<int8_t>(std::clamp<int64_t>(steps + output.zero_point, -128, 127));
  }
}

}  // namespace

int main() {
  const std::vector operands = {check::activation(kInputs), check::weights(kOutputs, kInputs),
                                check::bias(kOutputs)};
  const check::Result twice = check::run(operands, dense_in_float, dense_in_int8<round_twice>);
  const check::Result once = check::run(operands, dense_in_float, dense_in_int8<round_once>);
  std::printf("round_twice: %s\nround_once: %s\n", twice.message.c_str(), once.message.c_str());
  return once.passed() ? 0 : 1;
}
