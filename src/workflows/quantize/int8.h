#pragma once

#include "cpu/engine.h"
#include "dunnock/data.h"
#include "workflows/quantize/search.h"

namespace dunnock {

/// Equalizes and calibrates a normalized graph on the samples, once for any choice of layers.
Shrinker int8_shrinker(const Graph& graph, const Samples& samples,
                       const cpu::EngineOptions& options, const Progress& progress);

}  // namespace dunnock
