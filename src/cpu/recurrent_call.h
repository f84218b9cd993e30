// The contract of the recurrent kernel, which runs a whole layer.
#pragma once

#include <cstddef>
#include <cstdint>

#include "firmware/recurrent_cell.h"

namespace dunnock::cpu {

/// The most rows whose products are made together: of samples, or of their steps.
constexpr int kRecurrentRows = 16;

/// Units fill whole blocks of lanes. A word is one float, or two int8 that meet two int16.
struct PackedGates {
  /// [block][word][gate][lane].
  const std::byte* weights;
  /// [block][gate][field][lane]: a float bias, or the three fields of a firmware::GateRow.
  const std::byte* rows;
  int64_t words;
};

/// Plain rows of floats or, with a multiplier, of bytes. Null if no node yields it.
struct RecurrentOutput {
  std::byte* rows = nullptr;
  int32_t multiplier = 0;
  int32_t zero_point = 0;
};

/// Exact: it touches nothing outside its tensors.
struct RecurrentCall {
  firmware::Cell cell;
  bool is_integer;
  bool is_reversed;
  int64_t samples;
  int64_t steps;
  int64_t features;
  int64_t units;
  int64_t blocks;
  PackedGates input_gates;
  PackedGates hidden_gates;
  float cell_limit;
  const int32_t* tanh_table;

  /// Plain.
  const std::byte* input;
  /// The hidden state and the cell, and the floats from one sample's to the next one's.
  const float* first_state[2];
  int64_t first_state_stride[2];
  /// By Recurrent::Yield.
  RecurrentOutput outputs[3];
  std::byte* scratch;

  /// Two kinds of products for up to four gates, two states, the feedback, and the widened input.
  int64_t scratch_bytes(int lanes) const {
    return ((2 * 4 + 4) * blocks * lanes + input_gates.words) * kRecurrentRows * 4;
  }
};

}  // namespace dunnock::cpu
