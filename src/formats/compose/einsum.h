#pragma once

#include <string_view>

#include "formats/builder.h"

namespace dunnock::compose {

/// NumPy's einsum, as matrix products of the operands from left to right.
ValueId einsum(Builder& builder, std::string_view equation, const std::vector<ValueId>& operands);

}  // namespace dunnock::compose
