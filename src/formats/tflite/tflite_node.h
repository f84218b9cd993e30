// What the importers in ops/ work with.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "core/error.h"
#include "formats/source_node.h"
#include "formats/tflite/model_file.h"
#include "formats/tflite/variables.h"

namespace dunnock::tflite {

/// The subgraph that a node stands in.
class Scope {
 public:
  virtual ~Scope() = default;

  virtual const ModelFile& file() const = 0;
  virtual Variables& variables() = 0;
  /// Imports a subgraph on these inputs in place of the node, and gives its outputs.
  virtual std::vector<ValueId> import_subgraph(int64_t index,
                                               const std::vector<ValueId>& inputs) = 0;
  /// Gives a variable tensor its next value, as floats.
  virtual void assign(int64_t tensor, ValueId value) = 0;
};

class TfliteNode : public SourceNode {
 public:
  TfliteNode(Builder& builder, Inputs inputs, const schema::Operator& op, Encoding encoding,
             Scope& scope)
      : SourceNode(builder, std::move(inputs)),
        encoding(std::move(encoding)),
        scope(scope),
        op_(op) {}

  /// An input to do arithmetic on: a constant, or an activation of the output's kind.
  ValueId operand(size_t index) const;
  /// An input without codes, for an operator that is composed of several.
  ValueId real(size_t index) const;

  /// All defaults if the file has no such table.
  template <typename Options>
  const Options& options() const {
    const Options* stated = op_.options_as<Options>();
    return stated != nullptr ? *stated : *flatbuffers::GetRoot<Options>(empty_table());
  }
  std::vector<uint8_t> custom_options() const { return copy_of(op_.custom_options()); }
  size_t output_count() const { return op_.outputs()->size(); }
  Value declared_output() const { return scope.file().declaration(op_.outputs()->Get(0)); }

  // These two take an input that is there.

  std::vector<float> stated_scales(size_t index) const {
    return scope.file().scales(op_.inputs()->Get(index));
  }
  void assign(size_t index, ValueId value) const { scope.assign(op_.inputs()->Get(index), value); }

  /// Adds the node that computes the output.
  ValueId add(Op op, std::vector<ValueId> inputs, Clamp clamp = {}) const {
    return builder.add(std::move(op), std::move(inputs), encoding, clamp);
  }

  /// Of the first output.
  const Encoding encoding;
  Scope& scope;

 private:
  static const void* empty_table();

  const schema::Operator& op_;
};

using Importer = ImporterTable<TfliteNode>::Importer;
using Importers = ImporterTable<TfliteNode>::Family;

// One for each file in ops/.
Importers control_importers();
Importers custom_importers();
Importers elementwise_importers();
Importers layer_importers();
Importers movement_importers();
Importers recurrent_importers();
Importers selection_importers();
Importers signal_importers();

ImporterTable<TfliteNode>::Families importer_families();

/// Null if the operator is not supported.
Importer find_importer(std::string_view type);

/// Refuses a fused activation that is no clamp.
Clamp clamp_of(schema::Activation activation);
/// The result of add(clamp), with the fused activation.
ValueId activated(TfliteNode& node, schema::Activation activation,
                  const std::function<ValueId(Clamp)>& add);

/// Activations with such codes are computed in float.
inline bool has_wide_codes(const Encoding& encoding) {
  return encoding.dtype == DType::kInt16 && encoding.is_quantized();
}

/// For an operator of this type whose result is complex.
ValueId import_complex(TfliteNode& node, std::string_view type);

}  // namespace dunnock::tflite
