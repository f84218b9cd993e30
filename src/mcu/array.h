#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "dunnock/tensor.h"

namespace dunnock::mcu {

/// Constants in flash. A kernel reaches them as Layer::NAME().
struct Array {
  std::string name;
  /// One of the types of <stdint.h>, float, or a struct of firmware/ with 32-bit integer fields.
  std::string element_type;
  /// The fields of every element, one after another.
  Tensor values;
  int fields = 1;
  /// How many of the first fields are one array.
  int fields_in_array = 0;

  int64_t bytes() const {
    return fields > 1 ? 4 * values.size() : static_cast<int64_t>(values.bytes().size());
  }
};

/// Such as "float" or "int8_t".
std::string c_type(DType dtype);

Array array_of(std::string name, Tensor values);

template <typename T>
Array array_of(std::string name, const std::vector<T>& values) {
  return array_of(std::move(name), Tensor({std::ssize(values)}, values));
}

/// For a struct whose fields are all int32_t.
template <typename Struct>
Array struct_array(std::string name, std::string type, const std::vector<Struct>& structs) {
  constexpr int kFields = sizeof(Struct) / sizeof(int32_t);
  return {std::move(name), std::move(type),
          Tensor(DType::kInt32, {kFields * std::ssize(structs)}, std::as_bytes(std::span(structs))),
          kFields};
}

}  // namespace dunnock::mcu
