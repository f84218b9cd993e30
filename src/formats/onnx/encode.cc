#include <protozero/pbf_writer.hpp>

#include "core/error.h"
#include "core/files.h"
#include "formats/nibbles.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/proto.h"

namespace dunnock::onnx {
namespace {

using protozero::pbf_writer;

void encode_tensor(pbf_writer message, const TensorProto& proto) {
  for (const int64_t size : proto.tensor->shape()) message.add_int64(field::Tensor::kDims, size);
  const DType dtype = proto.tensor->dtype();
  const int32_t four_bit_code = dtype == DType::kInt8 ? kInt4Code : kUint4Code;
  message.add_int32(field::Tensor::kType, proto.is_four_bit ? four_bit_code : code_of(dtype));
  message.add_string(field::Tensor::kName, proto.name);
  const std::string nibbles = proto.is_four_bit ? pack_nibbles(*proto.tensor) : "";
  const std::string_view bytes = proto.is_four_bit ? nibbles : as_chars(proto.tensor->bytes());
  if (!bytes.empty()) message.add_bytes(field::Tensor::kRaw, bytes.data(), bytes.size());
}

void encode_graph(pbf_writer message, const GraphProto& graph);

void encode_attribute(pbf_writer message, const std::string& name, const Attribute& attribute) {
  using Number = field::Attribute;
  using Type = field::AttributeType;
  message.add_string(Number::kName, name);
  Type type = Type::kInts;
  if (const auto* integer = std::get_if<int64_t>(&attribute)) {
    type = Type::kInt;
    message.add_int64(Number::kInt, *integer);
  } else if (const auto* real = std::get_if<float>(&attribute)) {
    type = Type::kFloat;
    message.add_float(Number::kFloat, *real);
  } else if (const auto* text = std::get_if<std::string>(&attribute)) {
    type = Type::kString;
    message.add_string(Number::kString, *text);
  } else if (const auto* texts = std::get_if<std::vector<std::string>>(&attribute)) {
    type = Type::kStrings;
    for (const std::string& item : *texts) message.add_string(Number::kStrings, item);
  } else if (const auto* graph = std::get_if<Subgraph>(&attribute)) {
    type = Type::kGraph;
    encode_graph({message, Number::kGraph}, **graph);
  } else {
    for (const int64_t value : std::get<std::vector<int64_t>>(attribute))
      message.add_int64(Number::kInts, value);
  }
  message.add_int32(Number::kType, static_cast<int32_t>(type));
}

void encode_node(pbf_writer message, const NodeProto& node) {
  for (const std::string& name : node.inputs) message.add_string(field::Node::kInput, name);
  for (const std::string& name : node.outputs) message.add_string(field::Node::kOutput, name);
  if (!node.name.empty()) message.add_string(field::Node::kName, node.name);
  message.add_string(field::Node::kType, node.type);
  for (const auto& [name, attribute] : node.attributes)
    encode_attribute({message, field::Node::kAttribute}, name, attribute);
}

// protozero drops a nested message that is empty, but a scalar's shape and a nameless free size
// are.
std::string encode_shape(const Shape& shape) {
  std::string bytes;
  for (const int64_t size : shape) {
    std::string dimension;
    if (size >= 0) pbf_writer(dimension).add_int64(field::Dimension::kValue, size);
    if (size == kBatchSize) pbf_writer(dimension).add_string(field::Dimension::kName, "batch");
    pbf_writer(bytes).add_message(field::Shape::kDimension, dimension);
  }
  return bytes;
}

void encode_value_info(pbf_writer message, const ValueInfoProto& info) {
  message.add_string(field::ValueInfo::kName, info.name);
  pbf_writer type(message, field::ValueInfo::kType);
  pbf_writer tensor(type, field::Type::kTensor);
  tensor.add_int32(field::TensorType::kElement, info.type_code);
  if (info.shape) tensor.add_message(field::TensorType::kShape, encode_shape(*info.shape));
}

void encode_graph(pbf_writer message, const GraphProto& graph) {
  using Number = field::Graph;
  for (const NodeProto& node : graph.nodes) encode_node({message, Number::kNode}, node);
  message.add_string(Number::kName, "main");
  for (const TensorProto& tensor : graph.initializers)
    encode_tensor({message, Number::kInitializer}, tensor);
  for (const ValueInfoProto& info : graph.inputs)
    encode_value_info({message, Number::kInput}, info);
  for (const ValueInfoProto& info : graph.outputs)
    encode_value_info({message, Number::kOutput}, info);
}

}  // namespace

std::string encode_model(const ModelProto& model) {
  uintmax_t weight_bytes = 0;
  for (const TensorProto& proto : model.initializers) weight_bytes += proto.tensor->bytes().size();
  if (weight_bytes >= kMaxFileBytes) {
    refuse("the weights take {} bytes, and one ONNX file holds at most {}", weight_bytes,
           kMaxFileBytes);
  }
  std::string bytes;
  bytes.reserve(weight_bytes + weight_bytes / 4);
  pbf_writer message(bytes);
  message.add_int64(field::Model::kIrVersion, model.ir_version);
  message.add_string(field::Model::kProducer, "dunnock");
  encode_graph({message, field::Model::kGraph}, model);
  pbf_writer(message, field::Model::kOpset).add_int64(field::Opset::kVersion, model.opset);
  for (const auto& [key, value] : model.metadata) {
    pbf_writer entry(message, field::Model::kMetadata);
    entry.add_string(field::Entry::kKey, key);
    entry.add_string(field::Entry::kValue, value);
  }
  return bytes;
}

}  // namespace dunnock::onnx
