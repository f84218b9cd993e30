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

ValueId OnnxNode::numbers(size_t index) const {
  return builder[input(index)].is_plain_integer() ? input(index) : operand(index);
}

void OnnxNode::expect_same_type(size_t index, size_t other) const {
  if (dtype(index) != dtype(other))
    refuse("its inputs are {} and {}, but must be of one type", name_of(dtype(index)),
           name_of(dtype(other)));
}

ValueId OnnxNode::import_as(std::string_view type, Inputs inputs, Attributes attributes) const {
  const Importer importer = find_importer(type);
  if (importer == nullptr) refuse("the operator '{}' in it is not supported", type);
  const NodeProto part{.type = std::string(type), .attributes = std::move(attributes)};
  OnnxNode node(builder, std::move(inputs), part, attribute<int64_t>("opset", opset));
  return importer(node);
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

ImporterTable<OnnxNode>::Families importer_families() {
  return {
      {"Layers", linear_importers()},
      {"Attention", attention_importers()},
      {"Recurrent layers", recurrent_importers()},
      {"Loops", loop_importers()},
      {"Pools", pool_importers()},
      {"Reductions and normalization", reduction_importers()},
      {"Elementwise", elementwise_importers()},
      {"Movement", movement_importers()},
      {"Resizing", resize_importers()},
      {"Sampling", sampling_importers()},
      {"Indices and conditions", selection_importers()},
      {"Signals", signal_importers()},
      {"Quantization", quantization_importers()},
      {"Fused by ONNX Runtime", fused_importers()},
      {"Constants and shapes", folding_importers()},
  };
}

Importer find_importer(std::string_view qualified_type) {
  static const ImporterTable<OnnxNode> table(importer_families());
  return table.find(qualified_type);
}

ValueId add_constant(Builder& builder, const TensorProto& proto) {
  if (!proto.tensor) refuse("{}", proto.fault);
  const Encoding encoding{.dtype = proto.tensor->dtype(), .is_four_bit = proto.is_four_bit};
  return builder.constant(Value{proto.name, proto.tensor->shape(), encoding, proto.tensor});
}

}  // namespace dunnock::onnx
