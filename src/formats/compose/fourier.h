// Fourier transforms as products with constant matrices. A complex tensor has a last axis of size
// 2, and a real one that goes into a transform has a last axis of size 1.
#pragma once

#include "formats/builder.h"

namespace dunnock::compose {

struct Fourier {
  /// The signal is cut, or padded with zeros, to this many samples.
  int64_t length;
  /// Whether the spectrum has only the length / 2 + 1 bins that determine a real signal.
  bool is_one_sided = false;
  bool is_inverse = false;
};

/// Along an axis other than the last.
ValueId fourier_transform(Builder& builder, ValueId x, int axis, const Fourier& fourier);

/// [batch, samples, 1 or 2] to [batch, frames, bins, 2].
ValueId short_time_transform(Builder& builder, ValueId x, std::optional<ValueId> window,
                             int64_t hop, const Fourier& fourier);

}  // namespace dunnock::compose
