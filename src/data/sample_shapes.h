#pragma once

#include <vector>

#include "data/dataset.h"

namespace dunnock::data {

/// The inputs' shapes, with each -1 replaced by the size that the samples have. Empty if the files
/// that are looked at do not say, or do not agree.
std::vector<Shape> sample_shapes(const Dataset::Contents& data,
                                 const std::vector<TensorInfo>& inputs);

}  // namespace dunnock::data
