#include <algorithm>
#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "core/error.h"
#include "core/files.h"
#include "core/shape.h"
#include "formats/nibbles.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/functions.h"
#include "formats/onnx/proto.h"

namespace dunnock::onnx {
namespace {

using protozero::pbf_wire_type;

constexpr int kMaxGraphDepth = 32;

/// One field of a message. protozero only asserts that a field has the type asked for, and a file
/// can say anything, so this checks.
class Field {
 public:
  explicit Field(protozero::pbf_reader& reader) : reader_(reader) {}

  uint32_t number() const { return reader_.tag(); }
  bool is_read() const { return is_read_; }

  int64_t integer() { return take(pbf_wire_type::varint).get_int64(); }
  float real() { return take(pbf_wire_type::fixed32).get_float(); }
  std::string_view bytes() {
    const protozero::data_view view = take(pbf_wire_type::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  // A repeated number may be packed or not.

  void append_to(std::vector<int64_t>& values) {
    if (reader_.wire_type() == pbf_wire_type::varint) return values.push_back(integer());
    for (const int64_t value : take(pbf_wire_type::length_delimited).get_packed_int64()) {
      values.push_back(value);
    }
  }
  void append_to(std::vector<float>& values) {
    if (reader_.wire_type() == pbf_wire_type::fixed32) return values.push_back(real());
    append_packed(bytes(), values);
  }
  void append_to(std::vector<double>& values) {
    if (reader_.wire_type() == pbf_wire_type::length_delimited)
      return append_packed(bytes(), values);
    values.push_back(take(pbf_wire_type::fixed64).get_double());
  }

  template <typename T>
  static void append_packed(std::string_view bytes, std::vector<T>& values) {
    if (bytes.size() % sizeof(T) != 0) throw protozero::invalid_length_exception();
    values.resize(values.size() + bytes.size() / sizeof(T));
    std::copy_backward(bytes.begin(), bytes.end(),
                       reinterpret_cast<char*>(values.data() + values.size()));
  }

 private:
  protozero::pbf_reader& take(pbf_wire_type type) {
    if (reader_.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
    is_read_ = true;
    return reader_;
  }

  protozero::pbf_reader& reader_;
  bool is_read_ = false;
};

/// Calls visit(field) for each field, and skips those that it does not read.
template <typename Visit>
void for_each_field(std::string_view message, Visit&& visit) {
  protozero::pbf_reader reader(message.data(), message.size());
  while (reader.next()) {
    Field field(reader);
    visit(field);
    if (!field.is_read()) reader.skip();
  }
}

/// The last field of that number, or nothing.
std::optional<std::string_view> submessage(std::string_view message, uint32_t number) {
  std::optional<std::string_view> found;
  for_each_field(message, [&](Field& f) {
    if (f.number() == number) found = f.bytes();
  });
  return found;
}

std::optional<int64_t> integer_field(std::string_view message, uint32_t number) {
  std::optional<int64_t> found;
  for_each_field(message, [&](Field& f) {
    if (f.number() == number) found = f.integer();
  });
  return found;
}

void decode_entry(std::string_view message, std::map<std::string, std::string>& entries) {
  entries[std::string(submessage(message, field::Entry::kKey).value_or(""))] =
      submessage(message, field::Entry::kValue).value_or("");
}

std::string_view standard_as_empty(std::string_view domain) {
  return domain == "ai.onnx" ? "" : domain;
}

/// A tensor's elements, in whichever field the file put them.
struct StoredTensor {
  int64_t type_code = 0;
  Shape shape;
  std::optional<std::string_view> raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;
  bool is_external = false;
  std::map<std::string, std::string> external_entries;

  /// Elements of `width` bytes become the low bytes of wider ones, or the high bytes of floats.
  Tensor widened(size_t width, ExternalData& external) {
    const int64_t count = element_count(shape);
    if (is_external) raw = external.read(external_entries, count * width);
    if (raw ? raw->size() != count * width : std::ssize(integers) != count)
      refuse("its data does not fill the shape {}", to_string(shape));
    Tensor wide(dtype_of_code(type_code), shape);
    std::byte* to = wide.bytes().data();
    const size_t offset = wide.dtype() == DType::kFloat32 ? width : 0;
    for (int64_t i = 0; i < count; ++i) {
      const void* from = raw ? static_cast<const void*>(raw->data() + i * width) : &integers[i];
      std::memcpy(to + 2 * width * i + offset, from, width);
    }
    return wide;
  }

  bool is_four_bit() const { return type_code == kInt4Code || type_code == kUint4Code; }

  Tensor four_bit_tensor(ExternalData& external) {
    if (is_external) raw = external.read(external_entries, nibble_bytes(element_count(shape)));
    const std::string listed(integers.begin(), integers.end());
    return unpack_nibbles(type_code == kInt4Code ? DType::kInt8 : DType::kUint8, shape,
                          raw.value_or(listed));
  }

  Tensor tensor(ExternalData& external) {
    if (is_four_bit()) return four_bit_tensor(external);
    if (type_code == kUint16Code || type_code == kBfloat16Code) return widened(2, external);
    if (type_code == kUint32Code) return widened(4, external);
    const bool is_double = type_code == kDoubleCode;
    const DType dtype = is_double ? DType::kFloat32 : dtype_of_code(type_code);
    const size_t width = size_of(dtype);
    if (is_external) {
      raw = external.read(external_entries,
                          element_count(shape) * (is_double ? sizeof(double) : width));
    }
    if (is_double) {
      if (raw) Field::append_packed(*raw, doubles);
      return {shape, std::vector<float>(doubles.begin(), doubles.end())};
    }
    if (raw) return {dtype, shape, as_bytes(*raw)};
    if (dtype == DType::kFloat32) return {shape, floats};
    // The low bytes of each number are the element, also for the bits of a float16.
    std::vector<std::byte> bytes(integers.size() * width);
    for (size_t i = 0; i < integers.size(); ++i)
      std::memcpy(&bytes[i * width], &integers[i], width);
    return {dtype, shape, bytes};
  }
};

/// `depth` counts the graphs around this one.
void decode_graph(std::string_view message, ExternalData& external, int depth, GraphProto& graph);

Subgraph decode_subgraph(std::string_view message, ExternalData& external, int depth) {
  if (depth > kMaxGraphDepth) refuse("its graphs are nested more than {} deep", kMaxGraphDepth);
  const auto graph = std::make_shared<GraphProto>();
  decode_graph(message, external, depth, *graph);
  return graph;
}

void decode_attribute(std::string_view message, ExternalData& external, int depth,
                      Attributes& attributes) {
  using Number = field::Attribute;
  using Type = field::AttributeType;
  std::string name;
  std::string_view bytes;
  std::string_view reference;
  int64_t integer = 0;
  float real = 0;
  std::vector<int64_t> integers;
  std::vector<float> reals;
  std::vector<std::string> texts;
  Type type{};
  for_each_field(message, [&](Field& f) {
    switch (f.number()) {
      case Number::kName:
        name = f.bytes();
        break;
      case Number::kType:
        type = static_cast<Type>(f.integer());
        break;
      case Number::kReference:
        reference = f.bytes();
        break;
      case Number::kFloat:
        real = f.real();
        break;
      case Number::kInt:
        integer = f.integer();
        break;
      case Number::kString:
      case Number::kTensor:
      case Number::kGraph:
        bytes = f.bytes();
        break;
      case Number::kFloats:
        f.append_to(reals);
        break;
      case Number::kInts:
        f.append_to(integers);
        break;
      case Number::kStrings:
        texts.emplace_back(f.bytes());
        break;
    }
  });
  Attribute& attribute = attributes[name];
  if (type == Type::kFloat) attribute = real;
  if (type == Type::kInt) attribute = integer;
  if (type == Type::kString) attribute = std::string(bytes);
  if (type == Type::kTensor) attribute = decode_tensor(bytes, external);
  if (type == Type::kGraph) attribute = decode_subgraph(bytes, external, depth + 1);
  if (type == Type::kFloats) attribute = std::move(reals);
  if (type == Type::kInts) attribute = std::move(integers);
  if (type == Type::kStrings) attribute = std::move(texts);
  if (!reference.empty()) attribute = AttributeReference{std::string(reference)};
}

NodeProto decode_node(std::string_view message, ExternalData& external, int depth) {
  using Number = field::Node;
  NodeProto node;
  for_each_field(message, [&](Field& f) {
    switch (f.number()) {
      case Number::kInput:
        node.inputs.emplace_back(f.bytes());
        break;
      case Number::kOutput:
        node.outputs.emplace_back(f.bytes());
        break;
      case Number::kName:
        node.name = f.bytes();
        break;
      case Number::kType:
        node.type = f.bytes();
        break;
      case Number::kDomain:
        node.domain = standard_as_empty(f.bytes());
        break;
      case Number::kOverload:
        node.overload = f.bytes();
        break;
      case Number::kAttribute:
        decode_attribute(f.bytes(), external, depth, node.attributes);
        break;
    }
  });
  return node;
}

ValueInfoProto decode_value_info(std::string_view message) {
  ValueInfoProto info{std::string(submessage(message, field::ValueInfo::kName).value_or(""))};
  const std::string_view type = submessage(message, field::ValueInfo::kType).value_or("");
  const std::string_view tensor = submessage(type, field::Type::kTensor).value_or("");
  info.type_code =
      static_cast<int32_t>(integer_field(tensor, field::TensorType::kElement).value_or(0));
  if (const auto shape = submessage(tensor, field::TensorType::kShape)) {
    info.shape.emplace();
    for_each_field(*shape, [&](Field& f) {
      if (f.number() != field::Shape::kDimension) return;
      const std::string_view size = f.bytes();
      info.shape->push_back(
          std::max<int64_t>(integer_field(size, field::Dimension::kValue).value_or(-1), -1));
      info.size_names.emplace_back(submessage(size, field::Dimension::kName).value_or(""));
    });
  }
  return info;
}

void decode_graph(std::string_view message, ExternalData& external, int depth, GraphProto& graph) {
  using Number = field::Graph;
  for_each_field(message, [&](Field& f) {
    switch (f.number()) {
      case Number::kNode:
        graph.nodes.push_back(decode_node(f.bytes(), external, depth));
        break;
      case Number::kInitializer:
        graph.initializers.push_back(decode_tensor(f.bytes(), external));
        break;
      case Number::kInput:
        graph.inputs.push_back(decode_value_info(f.bytes()));
        break;
      case Number::kOutput:
        graph.outputs.push_back(decode_value_info(f.bytes()));
        break;
      case Number::kValueInfo:
        graph.intermediates.push_back(decode_value_info(f.bytes()));
        break;
    }
  });
}

void decode_opset(std::string_view message, ModelProto& model) {
  if (standard_as_empty(submessage(message, field::Opset::kDomain).value_or("")).empty()) {
    model.opset = integer_field(message, field::Opset::kVersion).value_or(0);
  }
}

FunctionProto decode_function(std::string_view message, ExternalData& external, ModelProto& model) {
  using Number = field::Function;
  FunctionProto function;
  NodeProto& signature = function.signature;
  for_each_field(message, [&](Field& f) {
    if (f.number() == Number::kName) signature.type = f.bytes();
    if (f.number() == Number::kDomain) signature.domain = standard_as_empty(f.bytes());
    if (f.number() == Number::kOverload) signature.overload = f.bytes();
    if (f.number() == Number::kInput) signature.inputs.emplace_back(f.bytes());
    if (f.number() == Number::kOutput) signature.outputs.emplace_back(f.bytes());
    if (f.number() == Number::kDefault)
      decode_attribute(f.bytes(), external, 0, signature.attributes);
    if (f.number() == Number::kNode) function.nodes.push_back(decode_node(f.bytes(), external, 0));
    // A model that only calls functions need not name the standard opset itself.
    if (f.number() == Number::kOpset && model.opset == 0) decode_opset(f.bytes(), model);
  });
  return function;
}

}  // namespace

TensorProto decode_tensor(std::string_view bytes, ExternalData& external) {
  using Number = field::Tensor;
  TensorProto proto;
  StoredTensor stored;
  for_each_field(bytes, [&](Field& f) {
    switch (f.number()) {
      case Number::kName:
        proto.name = f.bytes();
        break;
      case Number::kType:
        stored.type_code = f.integer();
        break;
      case Number::kDims:
        f.append_to(stored.shape);
        break;
      case Number::kRaw:
        stored.raw = f.bytes();
        break;
      case Number::kFloats:
        f.append_to(stored.floats);
        break;
      case Number::kDoubles:
        f.append_to(stored.doubles);
        break;
      case Number::kInt32s:
      case Number::kInt64s:
      case Number::kUint64s:
        f.append_to(stored.integers);
        break;
      case Number::kLocation:
        stored.is_external = f.integer() == 1;
        break;
      case Number::kExternal:
        decode_entry(f.bytes(), stored.external_entries);
        break;
    }
  });
  proto.is_four_bit = stored.is_four_bit();
  try {
    proto.tensor = std::make_shared<const Tensor>(stored.tensor(external));
  } catch (const Error& error) {
    proto.fault = fmt::format("tensor '{}': {}", proto.name, error.what());
    // A missing data file is one fault, not one of every layer.
    if (stored.is_external) throw Error(proto.fault);
  }
  return proto;
}

ModelProto decode_model(std::string_view bytes, ExternalData& external) {
  using Number = field::Model;
  ModelProto model;
  std::vector<FunctionProto> functions;
  try {
    for_each_field(bytes, [&](Field& f) {
      switch (f.number()) {
        case Number::kIrVersion:
          model.ir_version = f.integer();
          break;
        case Number::kGraph:
          decode_graph(f.bytes(), external, 0, model);
          break;
        case Number::kOpset:
          decode_opset(f.bytes(), model);
          break;
        case Number::kFunction:
          functions.push_back(decode_function(f.bytes(), external, model));
          break;
        case Number::kMetadata:
          decode_entry(f.bytes(), model.metadata);
          break;
      }
    });
  } catch (const protozero::exception&) {
    if (model.ir_version > 0) refuse("this ONNX file is damaged or cut short");
  }
  if (model.ir_version <= 0) refuse("this is neither an ONNX nor a TFLite file");
  model.file_bytes = std::ssize(bytes) + external.bytes_given();
  if (!functions.empty()) inline_functions(functions, model);
  return model;
}

}  // namespace dunnock::onnx
