#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dunnock/model.h"

namespace dunnock {

/// Threads and the instruction set are the model's own RunOptions.
struct BenchOptions {
  /// Samples in one run. 0 takes the model's own shapes.
  int64_t batch = 0;
  /// How long to measure for, after a warm-up.
  double seconds = 1;
  bool times_steps = false;
};

/// One kernel call.
struct StepTime {
  std::string kernel;
  /// The layers that it computes, by the names that inspect() gives them.
  std::vector<std::string> layers;
  int64_t macs = 0;
  double median_us = 0;
};

/// Times are those of one run of the whole batch, on seeded random inputs.
struct BenchReport {
  double median_us = 0;
  double fastest_us = 0;
  double percentile_90_us = 0;
  int64_t runs = 0;
  int64_t batch = 1;
  int threads = 1;
  Isa isa = Isa::kPortable;
  /// For the model's own shapes, whatever the batch.
  std::vector<StepTime> steps;
};

BenchReport bench(const Model& model, const BenchOptions& options = {});

}  // namespace dunnock
