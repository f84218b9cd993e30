#pragma once

#include <functional>
#include <set>

#include "dunnock/quantize.h"
#include "workflows/quantize/search.h"

namespace dunnock {

/// One precision's part in quantizing with data.
struct Method {
  Shrinker shrinker;
  /// The model with these layers kept, and a report of what was done.
  std::function<Quantized(const std::set<int>& kept)> result;
};

/// Does the work on the samples that every choice of layers shares.
Method method_for(const Model& model, const Samples& fitted, const QuantizeOptions& options);

}  // namespace dunnock
