#include "mcu/array.h"

#include "core/error.h"

namespace dunnock::mcu {

std::string c_type(DType dtype) {
  if (dtype == DType::kFloat32) return "float";
  if (dtype == DType::kFloat16 || dtype == DType::kBool)
    refuse("firmware cannot hold {} values", name_of(dtype));
  return fmt::format("{}_t", name_of(dtype));
}

Array array_of(std::string name, Tensor values) {
  return {std::move(name), c_type(values.dtype()), std::move(values)};
}

}  // namespace dunnock::mcu
