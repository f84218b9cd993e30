// What the importers in ops/ work with.
//
// ONNX's integer codes are a Value with scales once it is known what they stand for, and its floats
// are float32 activations or constants of any encoding.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/error.h"
#include "formats/onnx/proto.h"
#include "formats/source_node.h"

namespace dunnock::onnx {

class OnnxNode : public SourceNode {
 public:
  OnnxNode(Builder& builder, Inputs inputs, const NodeProto& proto, int64_t opset)
      : SourceNode(builder, std::move(inputs)), proto(proto), opset(opset) {}

  /// An input to do arithmetic on: a float activation, or any constant.
  ValueId operand(size_t index) const;
  /// The same, or an activation of plain integers or bools.
  ValueId numbers(size_t index) const;
  void expect_same_type(size_t index, size_t other) const;
  /// The type of an input to ONNX, with float32 for all floats.
  DType dtype(size_t index) const;
  /// The real value that a scalar input, by default 0, stands for among the elements of input 0.
  float element(size_t index) const;

  /// Whether the file names this output.
  bool gives(size_t index) const {
    return index < proto.outputs.size() && !proto.outputs[index].empty();
  }

  /// Imports another operator as a part of this one, and gives its first result.
  ValueId import_as(std::string_view type, Inputs inputs, Attributes attributes = {}) const;

  bool has_attribute(std::string_view name) const { return proto.attributes.contains(name); }

  /// Refuses an attribute that is missing or of another type.
  template <typename T>
  const T& attribute(std::string_view name) const {
    const auto found = proto.attributes.find(name);
    if (found == proto.attributes.end()) refuse("its attribute '{}' is missing", name);
    const T* value = std::get_if<T>(&found->second);
    if (value == nullptr) refuse("its attribute '{}' has the wrong type", name);
    return *value;
  }
  template <typename T>
  T attribute(std::string_view name, std::type_identity_t<T> fallback) const {
    return has_attribute(name) ? attribute<T>(name) : std::move(fallback);
  }
  bool flag(std::string_view name, bool fallback = false) const {
    return attribute<int64_t>(name, fallback ? 1 : 0) != 0;
  }

  /// A list that older opsets give as an attribute, and newer ones as an input. It may be absent.
  std::vector<int64_t> list(std::string_view name, size_t index) const;

  /// What a string attribute picks from the choices, of which the first is the default.
  template <typename T>
  T choice(std::string_view name,
           std::initializer_list<std::pair<std::string_view, T>> choices) const {
    const auto text = attribute<std::string>(name, std::string(choices.begin()->first));
    for (const auto& [known, value] : choices) {
      if (known == text) return value;
    }
    refuse("its {} '{}' is not supported", name, text);
  }

  const NodeProto& proto;
  const int64_t opset;
  /// Imports a subgraph on these inputs in place of this node, and gives its outputs.
  std::function<std::vector<ValueId>(const GraphProto&, const std::vector<ValueId>&)>
      import_subgraph;
};

using Importer = ImporterTable<OnnxNode>::Importer;
using Importers = ImporterTable<OnnxNode>::Family;

// One for each file in ops/.
Importers attention_importers();
Importers elementwise_importers();
Importers folding_importers();
Importers fused_importers();
Importers linear_importers();
Importers loop_importers();
Importers movement_importers();
Importers pool_importers();
Importers quantization_importers();
Importers recurrent_importers();
Importers reduction_importers();
Importers resize_importers();
Importers sampling_importers();
Importers selection_importers();
Importers signal_importers();

ImporterTable<OnnxNode>::Families importer_families();

/// "Conv", or "com.microsoft.QGemm" outside the standard domain.
std::string qualified_type(const NodeProto& node);
/// Null if the operator is not supported.
Importer find_importer(std::string_view qualified_type);

ValueId add_constant(Builder& builder, const TensorProto& proto);

ValueId import_matmul_nbits(OnnxNode& node);
/// An LSTM, GRU or RNN node. `op` has what ONNX cannot state.
ValueId import_recurrent(OnnxNode& node, const Recurrent& op);

/// The float values of integers that stand for real numbers by this encoding.
ValueId dequantize(Builder& builder, ValueId codes, const Encoding& encoding);
/// For the operators of dynamic quantization, whose "codes" we leave in float. Weights have their
/// scales on the last axis.
ValueId dequantize_dynamic(OnnxNode& node, ValueId codes, ValueId scale,
                           std::optional<ValueId> zero_point);

}  // namespace dunnock::onnx
