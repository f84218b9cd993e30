#pragma once

#include <cstdint>
#include <limits>

#include "graph/ops/operand.h"

namespace dunnock {

/// One direction of a recurrent layer, over all steps of a sequence.
///
/// A node has one output, so a layer is up to three nodes that differ only in what they yield.
/// Back ends run the layer once for all of them.
///
/// On int8 steps it is defined by the integer algorithm in firmware/recurrent_cell.h, and yields
/// int8 or float32. The state is float32 in either case, which holds the algorithm's own exactly.
struct Recurrent {
  /// Gates lie in ONNX's order: input, output, forget and candidate for an LSTM; update, reset and
  /// candidate for a GRU, which resets after its product. The last two are plain RNNs.
  enum Cell : uint8_t { kLstm, kGru, kTanh, kRelu };
  /// [batch, steps, units], or [batch, units] after the last step.
  enum Yield : uint8_t { kSequence, kLastHidden, kLastCell };
  enum Input : uint8_t {
    /// [batch, steps, features].
    kSteps,
    /// Constants: [gates * units, features], [gates * units, units], and the float bias of each
    /// product, [2, gates * units].
    kInputWeights,
    kHiddenWeights,
    kBias,
    /// [batch or 1, units]. Only an LSTM has the second.
    kFirstHidden,
    kFirstCell
  };

  Cell cell;
  Yield yield = kSequence;
  bool is_reversed = false;
  /// An LSTM's cell is clipped to this magnitude between steps.
  float cell_limit = std::numeric_limits<float>::infinity();

  int gates() const { return cell == kLstm ? 4 : cell == kGru ? 3 : 1; }
  Recurrent yielding(Yield other) const { return {cell, other, is_reversed, cell_limit}; }

  std::string_view name() const;
  std::string describe() const;
  Shape infer(Shapes inputs) const;
  void evaluate(Operands inputs, Result& result) const;
  bool operator==(const Recurrent&) const = default;
};

}  // namespace dunnock
