// Every rearrangement of memory is a list of strided copies, worked out when the plan is compiled.
#pragma once

#include <vector>

#include "cpu/plan.h"

namespace dunnock::cpu {

using Copies = std::vector<Copy>;

void run_copies(std::span<const Copy> copies, const std::byte* from, std::byte* to);

/// Joins it to the one before, where it can.
void add_copy(Copy copy, Copies& copies);

/// Adds the copies between two views of one shape, of plain tensors.
void copy_views(const StridedView& from, const StridedView& to, int64_t element_bytes,
                Copies& copies);

}  // namespace dunnock::cpu
