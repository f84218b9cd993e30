#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "dunnock/evaluate.h"

namespace dunnock {

/// Decodes and runs each sample, and hands its index and outputs to `take`, which several threads
/// call at once. If samples fail, the failure of the first of them is thrown.
void run_samples(const Model& model, const Samples& samples, const EvaluateOptions& options,
                 std::string_view stage,
                 const std::function<void(int64_t, const std::vector<Tensor>&)>& take);

}  // namespace dunnock
