#include "graph/ops/operand.h"

#include <algorithm>

#include "core/error.h"

namespace dunnock {

Result::Result(Tensor& tensor, const Encoding& encoding, Clamp clamp)
    : tensor_(tensor), encoding_(encoding), clamp_(clamp) {
  if (encoding.is_quantized()) codes_ = encoding.codes(clamp);
}

void Result::set(int64_t index, const Real& value) {
  if (encoding_.is_quantized()) return set_code(index, encoding_.code(value));
  tensor_.set(index, std::clamp<double>(value.rounded(), clamp_.min, clamp_.max));
}

void Result::set_code(int64_t index, int32_t code) {
  tensor_.set(index, std::clamp(code, codes_.lowest, codes_.highest));
}

void expect_input_count(Shapes inputs, size_t count) {
  if (inputs.size() != count) refuse("it has {} inputs, but takes {}", inputs.size(), count);
}

}  // namespace dunnock
