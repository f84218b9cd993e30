// A recurrent layer that was left in floating point.
#pragma once

#include <math.h>

#include "recurrent.h"

namespace dunnock {
namespace firmware {

struct FloatRecurrence {
  using Math = RealCells<float, FloatRecurrence>;

  static float exp(float x) { return expf(x); }
  static float tanh(float x) { return tanhf(x); }

  static DUNNOCK_INLINE Math math() { return Math(); }
  static DUNNOCK_INLINE float first(float value, int32_t) { return value; }
  static DUNNOCK_INLINE void put(float number, float* to) { *to = number; }
};

}  // namespace firmware
}  // namespace dunnock
