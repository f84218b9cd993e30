#include "formats/tflite/tflite_node.h"

#include <array>

namespace dunnock::tflite {

ValueId TfliteNode::operand(size_t index) const {
  const Value& value = builder[input(index)];
  const bool fits = encoding.is_quantized()
                        ? value.is_quantized()
                        : value.encoding == Encoding{} && encoding == Encoding{};
  if (!value.is_constant() && !fits) {
    refuse("its input '{}' is {} and its output is {}, but both must be float, or both quantized",
           value.name, to_string(value.encoding), to_string(encoding));
  }
  return input(index);
}

ValueId TfliteNode::real(size_t index) const {
  const ValueId x = operand(index);
  return builder[x].is_quantized() ? builder.add(Identity{}, {x}, Encoding{}) : x;
}

const void* TfliteNode::empty_table() {
  // The offset of the table, a vtable that lists no field, and the table's way back to that.
  static constexpr std::array<uint32_t, 3> kWords = {8, 4 | 4 << 16, 4};
  return kWords.data();
}

ImporterTable<TfliteNode>::Families importer_families() {
  return {
      {"Layers, pools and reductions", layer_importers()},
      {"Elementwise", elementwise_importers()},
      {"Movement and shapes", movement_importers()},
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

}  // namespace dunnock::tflite
