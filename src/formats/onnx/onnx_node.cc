#include "formats/onnx/onnx_node.h"

#include "formats/constants.h"

namespace dunnock::onnx {

ValueId OnnxNode::operand(size_t index) const {
  const Value& value = builder[input(index)];
  if (!value.is_constant() && value.encoding.dtype != DType::kFloat32) {
    refuse("its input '{}' is {}, and only floats are supported here", value.name,
           name_of(value.encoding.dtype));
  }
  return input(index);
}

DType OnnxNode::dtype(size_t index) const {
  const Value& value = builder[input(index)];
  return is_real_constant(value) ? DType::kFloat32 : value.encoding.dtype;
}

float OnnxNode::element(size_t index) const {
  const Value& data = builder[input(0)];
  const double stored = has(index) ? number(index) : 0;
  if (data.is_constant() || !data.is_quantized()) return static_cast<float>(stored);
  return static_cast<float>((stored - data.encoding.zero_point()) * data.encoding.scale());
}

std::vector<int64_t> OnnxNode::list(std::string_view name, size_t index) const {
  return has(index) ? integers(index) : attribute<std::vector<int64_t>>(name, {});
}

std::string qualified_type(const NodeProto& node) {
  return node.domain.empty() ? node.type : node.domain + "." + node.type;
}

Importer find_importer(std::string_view qualified_type) {
  static const ImporterTable<OnnxNode> table{
      elementwise_importers(),  folding_importers(),   linear_importers(), movement_importers(),
      quantization_importers(), reduction_importers(), resize_importers()};
  return table.find(qualified_type);
}

ValueId add_constant(Builder& builder, const TensorProto& proto) {
  if (!proto.tensor) refuse("{}", proto.fault);
  return builder.constant(
      Value{proto.name, proto.tensor->shape(), {proto.tensor->dtype()}, proto.tensor});
}

}  // namespace dunnock::onnx
