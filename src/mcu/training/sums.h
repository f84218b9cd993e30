// Chooses the kernel of firmware/learning_backward.h that makes the sums of a gradient.
#pragma once

#include "mcu/training/parts.h"

namespace dunnock::mcu {

struct Summing {
  enum Kind : uint8_t {
    /// Any channels, from the same channels of whole sources.
    kJoin,
    /// Any channels, from the same channels of its source.
    kChannelwise,
    /// A convolution or dense layer: some channels from all, or all from some.
    kMixing,
    /// Only whole.
    kWalk,
  };

  Kind kind;
  /// It lacks its sources, its sums and its work space.
  Kernel kernel;
  /// How many channels it sees in its source.
  int64_t source_channels = 0;
  /// Null unless it goes through weights.
  const firmware::LayerForm* form = nullptr;
};

Summing summing_for(LearningParts& parts, const training::Gradient& gradient);

}  // namespace dunnock::mcu
