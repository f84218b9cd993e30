// A recurrent layer over one sequence, in plain loops. The reference runs these too.
#pragma once

#include "recurrent_cell.h"

namespace dunnock {
namespace firmware {

/// What turns the sum of one row of int8 weights into a number. The input's zero point is in the
/// offset, which is added to the sum first.
struct GateRow {
  int32_t offset;
  int32_t multiplier;
  int32_t bias;
};

/// An arithmetic says what a layer stores, and how it finishes a sum.
struct IntegerCells : FixedPoint<OneLane> {
  using Input = int8_t;
  using Weight = int8_t;
  using Feedback = int16_t;
  using Row = GateRow;

  explicit IntegerCells(const int32_t* table) : FixedPoint<OneLane>{table} {}

  template <int kShift>
  static int32_t finish(int32_t sum, const GateRow& row) {
    return OneLane::product<kShift>(sum + row.offset, row.multiplier) + row.bias;
  }
};

/// `Functions` has exp and tanh for the type.
template <class Float, class Functions>
struct RealCells {
  using Number = Float;
  using Input = Float;
  using Weight = Float;
  using Feedback = Float;
  /// The bias.
  using Row = Float;

  static Float times(Float a, Float b) { return a * b; }
  static Float relu(Float x) { return x < 0 ? 0 : x; }
  static Float within(Float x, Float limit) { return x < -limit ? -limit : x > limit ? limit : x; }
  static Float tanh(Float x) { return Functions::tanh(x); }
  static Float sigmoid(Float x) { return 1 / (1 + Functions::exp(-x)); }
  static Float feedback(Float hidden) { return hidden; }

  template <int kShift>
  static Float finish(Float sum, Float bias) {
    return sum + bias;
  }
};

/// Weights are [gate][unit][depth], and rows [gate][unit].
template <class Math>
struct GateMatrix {
  const typename Math::Weight* weights;
  const typename Math::Row* rows;
  int32_t depth;
};

template <class Math>
struct RecurrentLayer {
  GateMatrix<Math> input;
  /// Its depth is the number of units.
  GateMatrix<Math> hidden;
  typename Math::Number cell_limit;
};

/// All gates of one unit at once, so that each value is loaded once for them.
template <int kGates, int kShift, class Math, class Value>
DUNNOCK_CELL_INLINE void gate_products(const GateMatrix<Math>& matrix, const Value* values,
                                       int32_t unit, int32_t units, typename Math::Number* gates) {
  const int32_t gate_stride = units * matrix.depth;
  const typename Math::Weight* weights = matrix.weights + unit * matrix.depth;
  typename Math::Number sums[4] = {};
  for (int32_t i = 0; i < matrix.depth; ++i) {
#pragma GCC unroll 4
    for (int gate = 0; gate < kGates; ++gate)
      sums[gate] += values[i] * weights[gate * gate_stride + i];
  }
#pragma GCC unroll 4
  for (int gate = 0; gate < kGates; ++gate)
    gates[gate] = Math::template finish<kShift>(sums[gate], matrix.rows[gate * units + unit]);
}

/// Takes `hidden` and `cell` one step on. `feedback` is scratch; all three have one for each unit.
template <Cell kCell, class Math>
DUNNOCK_CELL_INLINE void recurrent_step(const Math& math, const RecurrentLayer<Math>& layer,
                                        const typename Math::Input* input,
                                        typename Math::Number* hidden, typename Math::Number* cell,
                                        typename Math::Feedback* feedback) {
  constexpr int kGates = gates_of(kCell);
  const int32_t units = layer.hidden.depth;
  for (int32_t unit = 0; unit < units; ++unit)
    feedback[unit] = static_cast<typename Math::Feedback>(Math::feedback(hidden[unit]));
  for (int32_t unit = 0; unit < units; ++unit) {
    typename Math::Number x[4] = {};
    typename Math::Number h[4] = {};
    gate_products<kGates, kInputShift>(layer.input, input, unit, units, x);
    gate_products<kGates, kHiddenShift>(layer.hidden, feedback, unit, units, h);
    advance<kCell>(math, x, h, layer.cell_limit, hidden[unit], cell[unit]);
  }
}

}  // namespace firmware
}  // namespace dunnock
