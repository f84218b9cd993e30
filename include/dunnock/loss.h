#pragma once

#include <cstdint>

namespace dunnock {

/// What training lowers.
enum class Loss : uint8_t {
  /// Of the softmax of the logits, against a label.
  kCrossEntropy,
  /// The mean squared error against numeric targets.
  kMeanSquaredError,
  /// The mean squared error against the input itself.
  kReconstruct,
};

}  // namespace dunnock
