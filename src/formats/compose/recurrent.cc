#include "formats/compose/recurrent.h"

#include <algorithm>

#include "core/error.h"
#include "formats/compose/movement.h"
#include "formats/constants.h"

namespace dunnock::compose {
namespace {

/// The operator that computes the layer, if one does.
std::optional<Recurrent> as_primitive(const RecurrentLayer& layer) {
  const RecurrentLayer usual{};
  Recurrent op = layer.op;
  if (layer.rare != usual.rare || op.cell_limit < kLeastCellLimit) return std::nullopt;
  if (op.gates() == 1 && layer.candidate == Activation{Identity{}, {.min = 0}}) {
    op.cell = Recurrent::kRelu;
    return op;
  }
  const bool is_usual = layer.gate == usual.gate && layer.candidate == usual.candidate &&
                        layer.output == usual.output;
  return is_usual ? std::optional(op) : std::nullopt;
}

ValueId zeros(Builder& builder, const Shape& shape) {
  expect_foldable(shape);
  return builder.constant(Tensor(DType::kFloat32, shape));
}

/// A constant that is the same for all samples becomes one row, which serves any batch.
ValueId first_state(Builder& builder, std::optional<ValueId> given, int64_t units) {
  if (!given) return zeros(builder, {1, units});
  const Value& value = builder[*given];
  if (!value.is_constant() || value.shape.size() != 2 || value.size() == 0) return *given;
  const std::vector<double> reals = reals_of(value);
  const bool repeats = std::equal(reals.begin() + value.shape[1], reals.end(), reals.begin());
  return repeats ? slice(builder, *given, 0, 0, 1) : *given;
}

}  // namespace

std::vector<ValueId> recurrent(Builder& builder, const RecurrentLayer& layer) {
  const Shape weights = builder.shape(layer.hidden_weights);
  if (builder.rank(layer.steps) != 3 || weights.size() != 2 || weights[0] % layer.op.gates() != 0) {
    refuse("its input {} and its recurrent weights {} do not make a recurrent layer",
           to_string(builder.shape(layer.steps)), to_string(weights));
  }
  const bool has_cell = layer.op.cell == Recurrent::kLstm;
  RecurrentLayer whole = layer;
  if (!whole.bias) whole.bias = zeros(builder, {2, weights[0]});
  whole.first_hidden = first_state(builder, layer.first_hidden, weights[1]);
  if (has_cell) whole.first_cell = first_state(builder, layer.first_cell, weights[0] / 4);

  const std::optional<Recurrent> op = as_primitive(whole);
  if (!op) return unrolled_recurrent(builder, whole);
  std::vector<ValueId> inputs = {whole.steps, whole.input_weights, whole.hidden_weights,
                                 *whole.bias, *whole.first_hidden};
  if (has_cell) inputs.push_back(*whole.first_cell);
  std::vector<ValueId> results;
  for (const auto yield : {Recurrent::kSequence, Recurrent::kLastHidden, Recurrent::kLastCell}) {
    if (has_cell || yield != Recurrent::kLastCell)
      results.push_back(builder.add(op->yielding(yield), inputs, Encoding{}));
  }
  return results;
}

ValueId stack_rows(Builder& builder, const std::vector<ValueId>& matrices) {
  const Shape shape = builder.shape(matrices[0]);
  const auto has_int8_rows = [&](ValueId id) {
    const Value& value = builder[id];
    return value.shape == shape && value.is_quantized() && value.encoding.dtype == DType::kInt8 &&
           value.encoding.is_scaled_by_row();
  };
  if (shape.size() != 2 || !std::ranges::all_of(matrices, has_int8_rows))
    return builder.add(Concat{0}, matrices, Encoding{});

  std::vector<int8_t> codes;
  Encoding encoding;
  for (const ValueId id : matrices) {
    const Value& matrix = builder[id];
    const std::span<const int8_t> part = matrix.constant->values<int8_t>();
    codes.insert(codes.end(), part.begin(), part.end());
    for (int64_t row = 0; row < shape[0]; ++row) {
      encoding.scales.push_back(matrix.encoding.scale(row));
      encoding.zero_points.push_back(matrix.encoding.zero_point(row));
    }
  }
  return builder.constant(constant_value(builder[matrices[0]].name,
                                         Tensor({std::ssize(matrices) * shape[0], shape[1]}, codes),
                                         std::move(encoding)));
}

ValueId constant_part(Builder& builder, ValueId constant, int64_t index) {
  const Value whole = builder[constant];
  if (whole.shape.empty() || index >= whole.shape[0])
    refuse("'{}' is {}, and has no part {}", whole.name, to_string(whole.shape), index);
  Encoding encoding = whole.encoding;
  if (whole.shape[0] == 1 || encoding.has_blocks() ||
      (encoding.is_per_axis() && encoding.axis == 0)) {
    return squeeze(builder, slice(builder, constant, 0, index, index + 1), {0});
  }
  if (encoding.is_per_axis()) --encoding.axis;
  const size_t bytes = whole.bytes() / whole.shape[0];
  Tensor part(encoding.dtype, {whole.shape.begin() + 1, whole.shape.end()},
              whole.constant->bytes().subspan(index * bytes, bytes));
  return builder.constant(constant_value(whole.name, std::move(part), std::move(encoding)));
}

}  // namespace dunnock::compose
