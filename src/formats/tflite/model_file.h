#pragma once

#include <schema_generated.h>

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace dunnock::tflite {

/// The numbers in a vector that may be absent. FlatBuffers does not align 64-bit ones reliably.
template <typename T>
std::vector<T> copy_of(const flatbuffers::Vector<T>* vector) {
  std::vector<T> values(vector == nullptr ? 0 : vector->size());
  if (!values.empty()) std::memcpy(values.data(), vector->Data(), values.size() * sizeof(T));
  return values;
}

inline std::vector<int64_t> integers_of(const flatbuffers::Vector<int32_t>* vector) {
  const std::vector<int32_t> values = copy_of(vector);
  return {values.begin(), values.end()};
}

/// One subgraph of a verified file. The verifier proves that tables lie inside the file, and
/// this class that indices lie inside tables.
class ModelFile {
 public:
  /// The main one. Keeps pointing into the bytes.
  explicit ModelFile(std::string_view bytes);
  ModelFile subgraph(int64_t index) const;

  int64_t size() const { return std::ssize(bytes_); }
  std::vector<int64_t> inputs() const { return integers_of(subgraph_->inputs()); }
  std::vector<int64_t> outputs() const { return integers_of(subgraph_->outputs()); }
  std::vector<const schema::Operator*> operators() const;
  /// "CONV_2D", or a custom operator's own name after "CUSTOM".
  std::string type_of(const schema::Operator& op) const;

  std::string name(int64_t tensor) const;
  /// With -1 for free sizes.
  Shape signature(int64_t tensor) const;
  /// Such a tensor is declared as floats, with one more axis for its two parts.
  bool is_complex(int64_t tensor) const;
  /// Also those of a bias, which are not part of its encoding.
  std::vector<float> scales(int64_t tensor) const;
  /// The name, shape and encoding.
  Value declaration(int64_t tensor) const;
  /// Whether a recurrent operator keeps its state in it.
  bool is_variable(int64_t tensor) const { return table(tensor).is_variable(); }
  /// Nothing if the tensor has no data.
  std::optional<Value> constant(int64_t tensor) const;

 private:
  const schema::Tensor& table(int64_t tensor) const;
  Encoding block_encoding(const schema::Tensor& tensor) const;
  std::string_view data(const schema::Tensor& tensor) const;

  std::string_view bytes_;
  const schema::Model* model_;
  const schema::Subgraph* subgraph_;
};

}  // namespace dunnock::tflite
