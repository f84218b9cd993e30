// The field numbers of ONNX's protobuf messages.
#pragma once

#include <cstdint>

namespace dunnock::onnx::field {

struct Model {
  enum : uint32_t {
    kIrVersion = 1,
    kProducer = 2,
    kGraph = 7,
    kOpset = 8,
    kMetadata = 14,
    kFunction = 25
  };
};

struct Opset {
  enum : uint32_t { kDomain = 1, kVersion = 2 };
};

struct Entry {
  enum : uint32_t { kKey = 1, kValue = 2 };
};

struct Graph {
  enum : uint32_t {
    kNode = 1,
    kName = 2,
    kInitializer = 5,
    kInput = 11,
    kOutput = 12,
    kValueInfo = 13
  };
};

struct Node {
  enum : uint32_t {
    kInput = 1,
    kOutput = 2,
    kName = 3,
    kType = 4,
    kAttribute = 5,
    kDomain = 7,
    kOverload = 8
  };
};

struct Function {
  enum : uint32_t {
    kName = 1,
    kInput = 4,
    kOutput = 5,
    kNode = 7,
    kOpset = 9,
    kDomain = 10,
    kDefault = 11,
    kOverload = 13
  };
};

struct Attribute {
  enum : uint32_t {
    kName = 1,
    kFloat = 2,
    kInt = 3,
    kString = 4,
    kTensor = 5,
    kGraph = 6,
    kFloats = 7,
    kInts = 8,
    kStrings = 9,
    kType = 20,
    kReference = 21
  };
};

struct Tensor {
  enum : uint32_t {
    kDims = 1,
    kType = 2,
    kFloats = 4,
    kInt32s = 5,
    kInt64s = 7,
    kName = 8,
    kRaw = 9,
    kDoubles = 10,
    kUint64s = 11,
    kExternal = 13,
    kLocation = 14
  };
};

struct ValueInfo {
  enum : uint32_t { kName = 1, kType = 2 };
};

struct Type {
  enum : uint32_t { kTensor = 1 };
};

struct TensorType {
  enum : uint32_t { kElement = 1, kShape = 2 };
};

struct Shape {
  enum : uint32_t { kDimension = 1 };
};

struct Dimension {
  enum : uint32_t { kValue = 1, kName = 2 };
};

/// The values of Attribute::kType.
enum class AttributeType : int32_t {
  kFloat = 1,
  kInt = 2,
  kString = 3,
  kTensor = 4,
  kGraph = 5,
  kFloats = 6,
  kInts = 7,
  kStrings = 8
};

}  // namespace dunnock::onnx::field
