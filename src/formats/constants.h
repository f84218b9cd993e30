// Constants rearranged without losing their codes and scales.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace dunnock {

/// The encoding's dtype is taken from the tensor.
Value constant_value(std::string name, Tensor tensor, Encoding encoding = {});

/// Codes in blocks, as files state them: a scale may be negative or 0, which no Encoding allows.
/// Such a block is restated with the same real values.
Value with_blocks(Value codes, Encoding encoding);

/// Dequantizes a constant whose axis of scales does not survive in the new shape.
Value reshaped(const Value& constant, const Shape& shape);
Value transposed(const Value& constant, const std::vector<int>& permutation);

/// Whether the value is a constant that stands for floats, however it is stored.
bool is_real_constant(const Value& value);

/// The elements of an int32 or int64 tensor.
std::vector<int64_t> integers_in(const Tensor& tensor);

/// The real values.
std::vector<double> reals_of(const Value& constant);

/// The encoding of an int32 bias: the input's scale times each of the weights'.
Encoding bias_encoding(const Encoding& input, const Encoding& weights);

/// Transposes each constant once, however often a model with a free batch is imported.
class TransposedConstants {
 public:
  Value get(const Value& constant, const std::vector<int>& permutation);

 private:
  struct Entry {
    Value source;
    Value result;
  };

  std::map<std::pair<const Tensor*, std::vector<int>>, Entry> entries_;
};

}  // namespace dunnock
