#include "formats/source_node.h"

#include "core/error.h"
#include "formats/constants.h"

namespace dunnock {

std::optional<ValueId> SourceNode::optional(size_t index) const {
  return index < inputs_.size() ? inputs_[index] : std::nullopt;
}

ValueId SourceNode::input(size_t index) const {
  if (!has(index)) refuse("its input {} is missing", index);
  return *inputs_[index];
}

std::vector<ValueId> SourceNode::inputs() const {
  std::vector<ValueId> all = {input(0)};
  for (size_t index = 1; index < input_count(); ++index) all.push_back(input(index));
  return all;
}

ValueId SourceNode::constant(size_t index) const {
  const Value& value = builder[input(index)];
  if (!value.is_constant()) {
    refuse("its input {} ('{}') must be a constant, but depends on the model's input", index,
           value.name);
  }
  return input(index);
}

std::vector<int64_t> SourceNode::integers(size_t index) const {
  const Tensor& numbers = tensor(index);
  if (numbers.dtype() != DType::kInt32 && numbers.dtype() != DType::kInt64) {
    refuse("its input {} is {}, but must be int32 or int64", index, name_of(numbers.dtype()));
  }
  return integers_in(numbers);
}

int64_t SourceNode::integer(size_t index) const {
  const std::vector<int64_t> values = integers(index);
  if (values.size() != 1)
    refuse("its input {} has {} numbers, but must be one", index, values.size());
  return values[0];
}

ValueId SourceNode::condition(size_t index) const {
  const Encoding& encoding = builder[input(index)].encoding;
  if (encoding.dtype != DType::kBool)
    refuse("its input {} is {}, but must be bool", index, to_string(encoding));
  return input(index);
}

double SourceNode::number(size_t index) const {
  const Value& value = builder[constant(index)];
  if (value.size() != 1) {
    refuse("its input {} has the shape {}, but must be one number", index, to_string(value.shape));
  }
  return reals_of(value)[0];
}

ValueId SourceNode::results(std::vector<ValueId> values) {
  if (values.empty()) refuse("it has no output");
  results_ = std::move(values);
  return results_[0];
}

std::vector<ValueId> SourceNode::all_results(ValueId first) const {
  return results_.empty() ? std::vector{first} : results_;
}

}  // namespace dunnock
