#pragma once

#include "cpu/engine.h"
#include "dunnock/data.h"
#include "passes/quantizer/calibration.h"

namespace dunnock {

/// Equalizing needs every value of every channel. Rounding needs a share of them, and patches.
enum class Purpose : uint8_t { kEqualizing, kRounding };

/// Runs the samples through a normalized graph, one at a time, and keeps only statistics.
Calibration calibrate(const Graph& graph, const Samples& samples, const cpu::EngineOptions& options,
                      Purpose purpose, const Progress& progress);

}  // namespace dunnock
