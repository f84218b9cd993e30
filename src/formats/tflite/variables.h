#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/builder.h"

namespace dunnock::tflite {

/// What a file keeps between calls. A variable that is read before it is written is state.
class Variables {
 public:
  explicit Variables(Builder& builder) : builder_(builder) {}

  /// The number of the variable with this key. It is named `name` if it is new.
  int64_t handle(const std::string& key, const std::string& name);
  /// `declared` has the shape and the encoding in which the reader expects it.
  ValueId read(int64_t handle, const Value& declared);
  void assign(int64_t handle, ValueId value);
  /// Makes what has been assigned so far the values that a stream starts from.
  void keep_as_first();
  /// Follows the model's own outputs.
  void add_outputs();

 private:
  struct Variable {
    std::string name;
    std::shared_ptr<const Tensor> first;
    std::optional<ValueId> input;
    std::optional<ValueId> latest;
  };

  Variable& at(int64_t handle);
  ValueId same_codes_in(ValueId value, const Encoding& encoding);

  Builder& builder_;
  std::map<std::string, int64_t> handles_;
  std::vector<Variable> variables_;
  /// In the order of their inputs.
  std::vector<int64_t> state_;
};

}  // namespace dunnock::tflite
