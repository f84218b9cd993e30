// The constants with which the integer algorithm runs a Recurrent node.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "firmware/recurrent_layer.h"
#include "graph/ops/recurrent.h"

namespace dunnock {

struct RecurrentForm {
  std::vector<firmware::GateRow> input_rows;
  std::vector<firmware::GateRow> hidden_rows;
  int32_t cell_limit;
};

/// None unless the weights are symmetric int8 rows and no number can overflow. A ReLU cell has
/// none, since nothing bounds its state.
std::optional<RecurrentForm> integer_form(const Recurrent& op, const Encoding& steps,
                                          const Operand& input_weights,
                                          const Operand& hidden_weights, const Operand& bias);

/// What takes a number to steps of an int8 output. None if the scale is out of its reach.
std::optional<int32_t> recurrent_output_multiplier(const Encoding& output);

const std::array<int32_t, firmware::kTanhEntries>& tanh_table();

inline firmware::Cell firmware_cell(const Recurrent& op) {
  static_assert(static_cast<int>(firmware::Cell::kGru) == Recurrent::kGru &&
                static_cast<int>(firmware::Cell::kRelu) == Recurrent::kRelu);
  return static_cast<firmware::Cell>(op.cell);
}

}  // namespace dunnock
