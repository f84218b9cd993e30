// What an operator's reference reads and writes.
//
// Every operator is a struct of attributes with these members:
//   name()      what the printer and error messages call it
//   describe()  its attributes as text
//   infer()     its output shape; refuses inputs that do not fit
//   evaluate()  its result in real arithmetic, whatever the encodings are
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/encoding.h"
#include "core/shape.h"

namespace dunnock {

struct Operand {
  const Tensor& tensor;
  const Encoding& encoding;

  const Shape& shape() const { return tensor.shape(); }
  std::vector<double> reals() const { return reals_of(tensor, encoding); }
};

using Operands = std::span<const Operand>;
using Shapes = std::span<const Shape>;

/// Takes real results, clamps them and stores them in the output's encoding.
class Result {
 public:
  Result(Tensor& tensor, const Encoding& encoding, Clamp clamp);

  const Shape& shape() const { return tensor_.shape(); }
  const Encoding& encoding() const { return encoding_; }

  void set(int64_t index, const Real& value);
  /// For a result that is a code already.
  void set_code(int64_t index, int32_t code);

 private:
  Tensor& tensor_;
  const Encoding& encoding_;
  Clamp clamp_;
  CodeRange codes_{};
};

/// Refuses any other number of inputs.
void expect_input_count(Shapes inputs, size_t count);

}  // namespace dunnock
