#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "dunnock/evaluate.h"

namespace dunnock {

/// Visits the numbers below `total` on several threads. If visits fail, the failure of the first of
/// them is thrown.
void for_each_sample(int64_t total, const EvaluateOptions& options, std::string_view stage,
                     const std::function<void(int64_t)>& visit);

using TakeOutputs = std::function<void(int64_t, const std::vector<Tensor>&)>;

/// Decodes and runs each sample in that way, and hands its index and outputs to `take`.
void run_samples(const Model& model, const Samples& samples, const EvaluateOptions& options,
                 std::string_view stage, const TakeOutputs& take);

/// evaluate(), which hands the outputs to `take` as well.
Evaluation evaluate(const Model& model, const Samples& samples, const EvaluateOptions& options,
                    const TakeOutputs& take);

}  // namespace dunnock
