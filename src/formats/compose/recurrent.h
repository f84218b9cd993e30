// Recurrent layers. The usual ones become Recurrent nodes; the rare ones are unrolled.
#pragma once

#include <optional>
#include <vector>

#include "formats/builder.h"

namespace dunnock::compose {

/// TFLite clips an LSTM's cell before its tanh, and a Recurrent node after. From here on float32
/// hardly tells the two apart.
constexpr float kLeastCellLimit = 8;

/// A Unary, or an Identity that may clamp.
struct Activation {
  Op op;
  Clamp clamp;
  bool operator==(const Activation&) const = default;
};

/// What only an unrolled layer can have. Vectors and rows are constants in ONNX's order of gates.
struct RareCellParts {
  enum Coupling : uint8_t { kNone, kForgetFollowsInput, kInputFollowsForget };

  /// Of what enters a gate's activation.
  Clamp gate_clamp;
  /// A GRU's reset gate multiplies the state, and not its product.
  bool resets_first = false;
  Coupling coupling = kNone;
  /// [3, units].
  std::optional<ValueId> peepholes;
  /// [4, units]. Each gate's sum is standardized and scaled by these before its bias is added.
  std::optional<ValueId> gate_norms;
  /// A dense layer on an LSTM's output.
  std::optional<ValueId> projection;
  std::optional<ValueId> projection_bias;
  Clamp projection_clamp;

  bool operator==(const RareCellParts&) const = default;
};

/// One direction. Values have the shapes that Recurrent::Input gives, and activations are float32.
struct RecurrentLayer {
  /// An RNN's cell is kTanh here, whatever its activation.
  Recurrent op;
  ValueId steps;
  ValueId input_weights;
  ValueId hidden_weights;
  // Zeros if absent.
  std::optional<ValueId> bias;
  std::optional<ValueId> first_hidden;
  std::optional<ValueId> first_cell;

  Activation gate{Unary{Unary::kSigmoid}};
  /// Also the one activation of an RNN.
  Activation candidate{Unary{Unary::kTanh}};
  /// What an LSTM applies to its cell.
  Activation output{Unary{Unary::kTanh}};
  RareCellParts rare;
};

/// By Recurrent::Yield. Only an LSTM has the third.
std::vector<ValueId> recurrent(Builder& builder, const RecurrentLayer& layer);

/// The same, one step after another. The layer has its bias and its first state.
std::vector<ValueId> unrolled_recurrent(Builder& builder, const RecurrentLayer& layer);

/// Constant matrices, one below another. Rows of int8 keep their codes and scales.
ValueId stack_rows(Builder& builder, const std::vector<ValueId>& matrices);

/// Index `index` of a constant's axis 0. It keeps its codes unless its scales run along that axis.
ValueId constant_part(Builder& builder, ValueId constant, int64_t index);

}  // namespace dunnock::compose
