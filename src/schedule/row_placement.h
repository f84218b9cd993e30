// Places a schedule's memory in one arena.
//
// Stages go down and up in turn. One that goes down writes from the arena's low end, behind the
// rows that it has finished reading, and one that goes up does so from the high end. So a chain of
// layers needs little more than its largest tensor.
#pragma once

#include <span>

#include "schedule/row_steps.h"

namespace dunnock {

/// Orders the steps of the schedule's stages, and gives everything its place.
void place_rows(const Workload& workload, const TensorUses& uses,
                std::span<const int64_t> scratch_bytes, RowSchedule& schedule);

}  // namespace dunnock
