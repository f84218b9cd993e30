#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "dunnock/tensor.h"

namespace dunnock {

/// Whether no element is NaN or infinite.
bool is_finite(DType dtype, std::span<const std::byte> elements);

/// Refuses a sample for the input of this name, unless it is finite.
void expect_finite_sample(std::string_view input, DType dtype, std::span<const std::byte> elements);

}  // namespace dunnock
