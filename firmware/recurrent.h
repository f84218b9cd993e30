// The kernels of a recurrent layer. Its working state lies in L::Lasting, where the layer's other
// results find it.
#pragma once

#include "layer.h"
#include "recurrent_layer.h"

namespace dunnock {
namespace firmware {

/// How a layer's numbers come from float32 and go to its output. There is one for floats too.
template <class L>
struct IntegerRecurrence {
  using Math = IntegerCells;

  static DUNNOCK_INLINE Math math() { return Math(L::tanh_table()); }
  static DUNNOCK_INLINE int32_t first(float value, int32_t limit) {
    return fixed_state(value, limit);
  }
  static DUNNOCK_INLINE int32_t first(int32_t number, int32_t) { return number; }
  static DUNNOCK_INLINE void put(int32_t number, float* to) { *to = float_state(number); }
  static DUNNOCK_INLINE void put(int32_t number, int8_t* to) {
    *to = static_cast<int8_t>(Math::code(number, L::kMultiplier, L::kZeroPoint));
  }
};

/// The hidden state and the cell of a sample, and then the feedback.
template <class L>
DUNNOCK_INLINE typename L::Recurrence::Math::Number* working_state(int32_t sample, int32_t which) {
  using Number = typename L::Recurrence::Math::Number;
  const int32_t row = (L::kKeptSamples > 1 ? sample : 0) * L::kStates + which;
  return as<Number>(L::Lasting::row(0)) + row * L::kUnits;
}

template <class L, class Number>
DUNNOCK_INLINE void put_units(const Number* numbers, int32_t row) {
  DUNNOCK_KEEP_LOOP
  for (int32_t unit = 0; unit < L::kUnits; ++unit)
    L::Recurrence::put(numbers[unit], L::Output::row(0) + row * L::kUnits + unit);
}

template <class L, class Value, class Number>
DUNNOCK_INLINE void take_units(const Value* values, int32_t limit, Number* numbers) {
  DUNNOCK_KEEP_LOOP
  for (int32_t unit = 0; unit < L::kUnits; ++unit)
    numbers[unit] = L::Recurrence::first(values[unit], limit);
}

/// L::kYield is 0 for the sequence, 1 for the last hidden state and 2 for the last cell.
template <class L>
DUNNOCK_NOINLINE void recurrent(Rows) {
  using Math = typename L::Recurrence::Math;
  using Number = typename Math::Number;
  const Math math = L::Recurrence::math();
  const RecurrentLayer<Math> layer = {{L::input_weights(), L::input_rows(), L::kFeatures},
                                      {L::hidden_weights(), L::hidden_rows(), L::kUnits},
                                      *L::cell_limit()};
  auto* feedback = as<typename Math::Feedback>(working_state<L>(0, L::kKeptSamples * L::kStates));
  DUNNOCK_KEEP_LOOP
  for (int32_t sample = 0; sample < L::kSamples; ++sample) {
    Number* hidden = working_state<L>(sample, 0);
    Number* cell = working_state<L>(sample, L::kStates - 1);
    take_units<L>(L::FirstHidden::row(sample), kHiddenLimit, hidden);
    if (L::kStates > 1) take_units<L>(L::FirstCell::row(sample), kCellLimit, cell);
    DUNNOCK_KEEP_LOOP
    for (int32_t step = 0; step < L::kSteps; ++step) {
      const int32_t row = sample * L::kSteps + (L::kIsReversed ? L::kSteps - 1 - step : step);
      recurrent_step<static_cast<Cell>(L::kCell)>(
          math, layer, L::Input::row(0) + row * L::kFeatures, hidden, cell, feedback);
      if (L::kYield == 0) put_units<L>(hidden, row);
    }
    if (L::kYield > 0) put_units<L>(L::kYield == 1 ? hidden : cell, sample);
  }
}

/// The last state of a layer that has run.
template <class L>
DUNNOCK_NOINLINE void last_state(Rows) {
  DUNNOCK_KEEP_LOOP
  for (int32_t sample = 0; sample < L::kSamples; ++sample)
    put_units<L>(working_state<L>(sample, L::kYield - 1), sample);
}

}  // namespace firmware
}  // namespace dunnock
