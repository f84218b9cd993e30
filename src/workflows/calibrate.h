#pragma once

#include "cpu/engine.h"
#include "dunnock/data.h"
#include "passes/quantizer/quantizer.h"

namespace dunnock {

/// Runs the samples through a normalized graph, one at a time, and keeps only histograms.
Calibration calibrate(const Graph& graph, const Samples& samples, const cpu::EngineOptions& options,
                      const Progress& progress);

}  // namespace dunnock
