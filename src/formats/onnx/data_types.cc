#include <algorithm>
#include <array>

#include "core/error.h"
#include "formats/onnx/proto.h"

namespace dunnock::onnx {
namespace {

struct DataType {
  std::string_view name;
  std::optional<DType> dtype;
  /// What stands in for a type that no tensor holds.
  std::optional<DType> nearest;
};

// By code.
constexpr std::array<DataType, 27> kDataTypes = {{{"undefined"},
                                                  {"float32", DType::kFloat32},
                                                  {"uint8", DType::kUint8},
                                                  {"int8", DType::kInt8},
                                                  {"uint16", std::nullopt, DType::kInt32},
                                                  {"int16", DType::kInt16},
                                                  {"int32", DType::kInt32},
                                                  {"int64", DType::kInt64},
                                                  {"string"},
                                                  {"bool", DType::kBool},
                                                  {"float16", DType::kFloat16},
                                                  {"float64", std::nullopt, DType::kFloat32},
                                                  {"uint32", std::nullopt, DType::kInt64},
                                                  {"uint64", std::nullopt, DType::kInt64},
                                                  {"complex64"},
                                                  {"complex128"},
                                                  {"bfloat16", std::nullopt, DType::kFloat32},
                                                  {"float8"},
                                                  {"float8"},
                                                  {"float8"},
                                                  {"float8"},
                                                  {"uint4"},
                                                  {"int4"},
                                                  {"float4"},
                                                  {"float8"},
                                                  {"uint2"},
                                                  {"int2"}}};

}  // namespace

DType dtype_of_code(int64_t code) {
  if (code < 0 || code >= std::ssize(kDataTypes)) refuse("the element type {} is not known", code);
  const DataType& type = kDataTypes[code];
  if (type.nearest) return *type.nearest;
  if (!type.dtype) refuse("the element type {} is not supported", type.name);
  return *type.dtype;
}

int32_t code_of(DType dtype) {
  const auto found = std::find_if(kDataTypes.begin(), kDataTypes.end(),
                                  [&](const DataType& type) { return type.dtype == dtype; });
  return static_cast<int32_t>(found - kDataTypes.begin());
}

}  // namespace dunnock::onnx
