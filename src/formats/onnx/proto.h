// The part of an ONNX file that dunnock reads and writes, and its protobuf encoding.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "dunnock/tensor.h"
#include "formats/onnx/external_data.h"

namespace dunnock::onnx {

/// float64 and bfloat16 become float32, and wide unsigned integers the next signed type. Refuses
/// another type that no tensor holds, by ONNX's name for it.
DType dtype_of_code(int64_t code);
int32_t code_of(DType dtype);
constexpr int32_t kUint16Code = 4;
constexpr int32_t kDoubleCode = 11;
constexpr int32_t kUint32Code = 12;
constexpr int32_t kBfloat16Code = 16;
/// Constants of these types get a byte for each element.
constexpr int32_t kUint4Code = 21;
constexpr int32_t kInt4Code = 22;

struct TensorProto {
  std::string name;
  /// Null if the tensor cannot be read. The reason then waits for a node that needs it.
  std::shared_ptr<const Tensor> tensor;
  std::string fault;
  bool is_four_bit = false;
};

struct GraphProto;
using Subgraph = std::shared_ptr<const GraphProto>;

/// In the body of a function, stands for an attribute of the node that calls it.
struct AttributeReference {
  std::string name;
};

/// An attribute of any other type is a std::monostate.
using Attribute = std::variant<std::monostate, int64_t, float, std::string, std::vector<int64_t>,
                               std::vector<float>, std::vector<std::string>, TensorProto, Subgraph,
                               AttributeReference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct NodeProto {
  std::string type;
  /// An omitted input or output has an empty name.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
  std::string name;
  /// Empty for the standard operators.
  std::string domain;
  /// Tells apart functions of one name.
  std::string overload;
};

/// A free size that is written with the name "batch".
constexpr int64_t kBatchSize = -2;

struct ValueInfoProto {
  std::string name;
  /// 0 if the value is not a tensor.
  int32_t type_code = 0;
  /// A free size is negative.
  std::optional<Shape> shape;
  /// For each axis, as read. Empty where a size has no name.
  std::vector<std::string> size_names;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  std::vector<ValueInfoProto> intermediates;
};

struct FunctionProto {
  /// A call as the body sees it: with its own names for inputs and outputs, and default attributes.
  NodeProto signature;
  std::vector<NodeProto> nodes;
};

struct ModelProto : GraphProto {
  int64_t ir_version = 0;
  /// Of the standard operators.
  int64_t opset = 0;
  std::map<std::string, std::string> metadata;
  /// With the external data.
  int64_t file_bytes = 0;
};

/// Calls of the file's own functions are replaced by their bodies.
ModelProto decode_model(std::string_view bytes, ExternalData& external);
TensorProto decode_tensor(std::string_view bytes, ExternalData& external);

std::string encode_model(const ModelProto& model);

}  // namespace dunnock::onnx
