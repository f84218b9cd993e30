#include "formats/tflite/model_file.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/files.h"
#include "formats/constants.h"
#include "formats/nibbles.h"
#include "formats/tflite/sparse.h"

namespace dunnock::tflite {
namespace {

constexpr uint32_t kSchemaVersion = 3;

template <typename Table>
const Table& entry(const flatbuffers::Vector<flatbuffers::Offset<Table>>* tables, int64_t index,
                   std::string_view what) {
  if (tables == nullptr || index < 0 || index >= tables->size())
    refuse("the file has no {} {}", what, index);
  return *tables->Get(index);
}

const schema::Model* verified_model(std::string_view bytes) {
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), size);
  if (!schema::VerifyModelBuffer(verifier)) refuse("this TFLite file is damaged or cut short");
  const schema::Model* model = schema::GetModel(bytes.data());
  if (model->version() != kSchemaVersion) {
    refuse("its TFLite schema has version {}, and only {} is supported", model->version(),
           kSchemaVersion);
  }
  return model;
}

DType dtype_of_type(schema::TensorType type) {
  switch (type) {
    case schema::TensorType::FLOAT32:
    case schema::TensorType::COMPLEX64:
      return DType::kFloat32;
    case schema::TensorType::FLOAT16:
      return DType::kFloat16;
    case schema::TensorType::INT4:
    case schema::TensorType::INT8:
      return DType::kInt8;
    case schema::TensorType::UINT8:
      return DType::kUint8;
    case schema::TensorType::INT16:
      return DType::kInt16;
    case schema::TensorType::INT32:
    case schema::TensorType::RESOURCE:
      return DType::kInt32;
    case schema::TensorType::INT64:
      return DType::kInt64;
    case schema::TensorType::BOOL:
      return DType::kBool;
    default:
      refuse("the element type {} ({}) is not supported", schema::EnumNameTensorType(type),
             static_cast<int>(type));
  }
}

bool is_four_bit(const schema::Tensor& tensor) { return tensor.type() == schema::TensorType::INT4; }

/// Null unless the tensor has a scale for each block on its last axis.
const schema::Blocks* block_scheme(const schema::Tensor& tensor) {
  return tensor.quantization() == nullptr ? nullptr : tensor.quantization()->scheme_as_Blocks();
}

Encoding encoding_of(const schema::Tensor& tensor, size_t rank) {
  Encoding encoding{dtype_of_type(tensor.type())};
  const schema::Quantization* quantization = tensor.quantization();
  if (quantization == nullptr) return encoding;
  if (quantization->scheme_as_Blocks() != nullptr) return encoding;
  if (quantization->scheme_type() != schema::Scheme::NONE)
    refuse("custom and multi-axis quantization are not supported");
  // Floats may carry scales left over from calibration, and those of a bias follow from its layer.
  if (encoding.dtype == DType::kFloat16 || size_of(encoding.dtype) > 2) return encoding;

  encoding.scales = copy_of(quantization->scales());
  if (!encoding.is_quantized()) return encoding;
  for (const int64_t zero_point : copy_of(quantization->zero_points())) {
    encoding.zero_points.push_back(
        static_cast<int32_t>(std::clamp<int64_t>(zero_point, INT32_MIN, INT32_MAX)));
  }
  if (encoding.zero_points.size() == 1)
    encoding.zero_points.resize(encoding.scales.size(), encoding.zero_points[0]);
  if (encoding.is_per_axis() && rank > 1) encoding.axis = quantization->axis();
  return encoding;
}

}  // namespace

ModelFile::ModelFile(std::string_view bytes)
    : bytes_(bytes),
      model_(verified_model(bytes)),
      subgraph_(&entry(model_->subgraphs(), 0, "subgraph")) {}

ModelFile ModelFile::subgraph(int64_t index) const {
  ModelFile other = *this;
  other.subgraph_ = &entry(model_->subgraphs(), index, "subgraph");
  return other;
}

std::vector<const schema::Operator*> ModelFile::operators() const {
  std::vector<const schema::Operator*> all;
  if (subgraph_->operators() == nullptr) return all;
  for (const schema::Operator* op : *subgraph_->operators()) all.push_back(op);
  return all;
}

std::string ModelFile::type_of(const schema::Operator& op) const {
  const schema::OperatorCode& codes =
      entry(model_->operator_codes(), op.code_index(), "operator code");
  const auto code =
      static_cast<schema::BuiltinOperator>(std::max<int32_t>(codes.old_code(), codes.code()));
  if (code == schema::BuiltinOperator::CUSTOM)
    return "CUSTOM " + flatbuffers::GetString(codes.custom_name());
  const std::string name = schema::EnumNameBuiltinOperator(code);
  return name.empty() ? fmt::format("operator {}", static_cast<int>(code)) : name;
}

const schema::Tensor& ModelFile::table(int64_t tensor) const {
  return entry(subgraph_->tensors(), tensor, "tensor");
}

std::string ModelFile::name(int64_t tensor) const {
  const std::string name = flatbuffers::GetString(table(tensor).name());
  return name.empty() ? fmt::format("tensor_{}", tensor) : name;
}

Shape ModelFile::signature(int64_t tensor) const {
  const Shape shape = integers_of(table(tensor).shape());
  const Shape signature = integers_of(table(tensor).signature());
  return signature.size() == shape.size() ? signature : shape;
}

bool ModelFile::is_complex(int64_t tensor) const {
  return table(tensor).type() == schema::TensorType::COMPLEX64;
}

std::vector<float> ModelFile::scales(int64_t tensor) const {
  const schema::Quantization* quantization = table(tensor).quantization();
  return copy_of(quantization == nullptr ? nullptr : quantization->scales());
}

Value ModelFile::declaration(int64_t tensor) const {
  const schema::Tensor& stored = table(tensor);
  Value value{name(tensor), integers_of(stored.shape())};
  if (is_complex(tensor)) value.shape.push_back(2);
  within(fmt::format("tensor '{}'", value.name), [&] {
    if (stored.external_buffer() != 0) refuse("data in another file is not supported");
    value.encoding = encoding_of(stored, value.shape.size());
    check_encoding(value.encoding, value.shape);
  });
  return value;
}

std::string_view ModelFile::data(const schema::Tensor& tensor) const {
  if (tensor.buffer() == 0) return {};
  const schema::Buffer& buffer = entry(model_->buffers(), tensor.buffer(), "buffer");
  if (buffer.offset() > 1) {
    if (buffer.offset() > bytes_.size() || buffer.size() > bytes_.size() - buffer.offset()) {
      refuse("its data lies past the end of the file");
    }
    return bytes_.substr(buffer.offset(), buffer.size());
  }
  if (buffer.data() == nullptr) return {};
  return {reinterpret_cast<const char*>(buffer.data()->Data()), buffer.data()->size()};
}

std::optional<Value> ModelFile::constant(int64_t tensor) const {
  const Value value = declaration(tensor);
  return within(fmt::format("tensor '{}'", value.name), [&]() -> std::optional<Value> {
    const std::string_view bytes = data(table(tensor));
    if (bytes.empty() && element_count(value.shape) > 0) {
      if (is_four_bit(table(tensor)) || block_scheme(table(tensor)) != nullptr)
        refuse("four bits and blocks are supported only for constants");
      return std::nullopt;
    }
    if (const schema::Sparsity* sparsity = table(tensor).sparsity()) {
      if (is_four_bit(table(tensor)) || block_scheme(table(tensor)) != nullptr)
        refuse("sparse tensors of four bits or in blocks are not supported");
      const DType dtype = value.encoding.dtype;
      const Tensor held(dtype, {static_cast<int64_t>(bytes.size() / size_of(dtype))},
                        as_bytes(bytes));
      return constant_value(value.name, densified(*sparsity, value.shape, held), value.encoding);
    }
    Tensor elements = is_four_bit(table(tensor))
                          ? unpack_nibbles(value.encoding.dtype, value.shape, bytes)
                          : Tensor(value.encoding.dtype, value.shape, as_bytes(bytes));
    if (block_scheme(table(tensor)) == nullptr)
      return constant_value(value.name, std::move(elements), value.encoding);
    return with_blocks(constant_value(value.name, std::move(elements)),
                       block_encoding(table(tensor)));
  });
}

Encoding ModelFile::block_encoding(const schema::Tensor& tensor) const {
  const schema::Blocks& blocks = *block_scheme(tensor);
  const auto numbers = [&](int64_t index) {
    const std::optional<Value> value =
        block_scheme(table(index)) == nullptr ? constant(index) : std::nullopt;
    if (!value) refuse("its scales and zero points must be plain constants");
    return reals_of(*value);
  };
  if (blocks.size() < 1) refuse("its blocks have the size {}", blocks.size());
  const std::vector<double> scales = numbers(blocks.scales());
  if (scales.empty()) refuse("it has no scale");
  Encoding encoding{.scales = {scales.begin(), scales.end()},
                    .axis = static_cast<int>(integers_of(tensor.shape()).size()) - 1,
                    .block_size = blocks.size(),
                    .is_four_bit = is_four_bit(tensor)};
  for (const double zero : blocks.zero_points() < 0 ? std::vector<double>(scales.size())
                                                    : numbers(blocks.zero_points())) {
    if (!(std::abs(zero) <= UINT8_MAX)) refuse("it has the zero point {}", zero);
    encoding.zero_points.push_back(static_cast<int32_t>(zero));
  }
  return encoding;
}

}  // namespace dunnock::tflite
