#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/requantization.h"

namespace dunnock::cpu {

/// An int8 layer whose packed constants training changes in place. Packing fills in where they lie.
struct LiveLayer {
  /// One weight of each channel of a block: the same byte in each of a vector of words.
  struct Place {
    std::byte* words = nullptr;
    int32_t byte = 0;
    /// To the same place in the next round.
    int32_t round_bytes = 0;
  };

  /// They hold for any weights and biases that training can reach.
  std::vector<Requantization> requantizations;
  bool weights_change = false;

  /// For each block, the vector that its sums start from.
  std::vector<uint32_t*> biases;
  /// If weights change: [block][tap][input channel], with one input channel in a depthwise layer.
  std::vector<Place> places;
  /// A weight less its zero point is the sum of this many int8 values.
  int rounds = 1;
};

}  // namespace dunnock::cpu
