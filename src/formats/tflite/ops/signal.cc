// Fourier transforms. A complex tensor is a float one with a last axis of size 2.
#include <algorithm>
#include <array>

#include "formats/compose/fourier.h"
#include "formats/compose/math.h"
#include "formats/tflite/tflite_node.h"

namespace dunnock::tflite {
namespace {

ValueId import_real_transform(TfliteNode& node) {
  Builder& builder = node.builder;
  const compose::Integers lengths = node.integers(1);
  const int rows = resolve_axis(-2, node.shape(0).size());
  if (lengths.size() != 2) refuse("its lengths are {}, but must be two", to_string(lengths));
  const ValueId x = compose::fourier_transform(
      builder, compose::unsqueeze(builder, node.real(0), {-1}), rows + 1, {lengths[1], true});
  // That is how the converter writes a transform along one axis.
  if (lengths[0] == 1) return compose::slice(builder, x, rows, 0, 1);
  return compose::fourier_transform(builder, x, rows, {lengths[0]});
}

template <int64_t kPart>
ValueId import_part(TfliteNode& node) {
  return compose::gather(node.builder, node.real(0), -1, {kPart}, {});
}

ValueId import_magnitude(TfliteNode& node) {
  Builder& builder = node.builder;
  const ValueId power = compose::reduce(builder, compose::square(builder, node.real(0)),
                                        Reduction::kSum, {-1}, false);
  return compose::apply(builder, Unary::kSqrt, power);
}

}  // namespace

ValueId import_complex(TfliteNode& node, std::string_view type) {
  constexpr std::array<std::string_view, 8> kMovements = {
      "EXPAND_DIMS", "GATHER", "PAD", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE"};
  const Importer importer = find_importer(type);
  if (type == "RFFT2D") return importer(node);
  if (std::ranges::count(kMovements, type) == 0) refuse("it is not supported on complex numbers");
  const ValueId whole = node.input(0);
  std::vector<ValueId> parts;
  for (const int64_t part : {0, 1}) {
    node.replace_input(0, compose::gather(node.builder, whole, -1, {part}, {}));
    parts.push_back(compose::unsqueeze(node.builder, importer(node), {-1}));
  }
  return compose::concat(node.builder, parts, -1);
}

Importers signal_importers() {
  return {
      {"COMPLEX_ABS", import_magnitude},
      {"IMAG", import_part<1>},
      {"REAL", import_part<0>},
      {"RFFT2D", import_real_transform},
  };
}

}  // namespace dunnock::tflite
