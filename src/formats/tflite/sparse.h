#pragma once

#include <schema_generated.h>

#include "dunnock/tensor.h"

namespace dunnock::tflite {

/// The tensor of which a file holds only `values`. The other elements are 0.
Tensor densified(const schema::Sparsity& sparsity, const Shape& shape, const Tensor& values);

}  // namespace dunnock::tflite
