#pragma once

#include "dunnock/quantize.h"

namespace dunnock {

/// Compares a quantized model with its original on samples, of which there is at least one.
QuantizeScore quantize_score(const Model& before, const Model& after, const Samples& samples,
                             const Progress& progress);

}  // namespace dunnock
