#pragma once

#include <optional>
#include <vector>

#include "cpu/engine.h"
#include "dunnock/data.h"

namespace dunnock {

/// Root mean squares of errors, as shares of those of the true values.
struct OutputErrors {
  /// By node. Empty where the other graph has no such layer.
  std::vector<std::optional<double>> layers;
  /// Of the worst output.
  double model = 0;
};

/// Runs both graphs on samples for `shown`, and compares the layers that go by one name in both.
/// Refuses graphs whose inputs or outputs differ in shape.
OutputErrors output_errors(const Graph& shown, const Graph& other, bool is_other_true,
                           const Samples& samples, const cpu::EngineOptions& options,
                           const Progress& progress);

}  // namespace dunnock
