#include "formats/tflite/tflite_node.h"

#include <array>

#include "formats/compose/math.h"

namespace dunnock::tflite {

ValueId TfliteNode::operand(size_t index) const {
  const Value& value = builder[input(index)];
  const bool fits = encoding.is_quantized() ? value.is_quantized() : value.encoding == encoding;
  if (!value.is_constant() && !fits) {
    refuse(
        "its input '{}' is {} and its output is {}, but both must be of one type, or both "
        "quantized",
        value.name, to_string(value.encoding), to_string(encoding));
  }
  return input(index);
}

ValueId TfliteNode::real(size_t index) const { return compose::as_floats(builder, input(index)); }

const void* TfliteNode::empty_table() {
  // The offset of the table, a vtable that lists no field, and the table's way back to that.
  static constexpr std::array<uint32_t, 3> kWords = {8, 4 | 4 << 16, 4};
  return kWords.data();
}

ImporterTable<TfliteNode>::Families importer_families() {
  return {
      {"Layers, pools and reductions", layer_importers()},
      {"Recurrent layers", recurrent_importers()},
      {"Variables and loops", control_importers()},
      {"Elementwise", elementwise_importers()},
      {"Movement and shapes", movement_importers()},
      {"Indices and conditions", selection_importers()},
      {"Signals", signal_importers()},
      {"Custom", custom_importers()},
  };
}

Importer find_importer(std::string_view type) {
  static const ImporterTable<TfliteNode> table(importer_families());
  return table.find(type);
}

Clamp clamp_of(schema::Activation activation) {
  switch (activation) {
    case schema::Activation::NONE:
      return {};
    case schema::Activation::RELU:
      return {.min = 0};
    case schema::Activation::RELU_N1_TO_1:
      return {-1, 1};
    case schema::Activation::RELU6:
      return {0, 6};
    default:
      refuse("the fused activation {} ({}) is not supported",
             schema::EnumNameActivation(activation), static_cast<int>(activation));
  }
}

ValueId activated(TfliteNode& node, schema::Activation activation,
                  const std::function<ValueId(Clamp)>& add) {
  // Codes would have no scale for what goes into the tanh.
  if (activation != schema::Activation::TANH || node.encoding.is_quantized())
    return add(clamp_of(activation));
  return node.add(Unary{Unary::kTanh}, {add({})});
}

}  // namespace dunnock::tflite
