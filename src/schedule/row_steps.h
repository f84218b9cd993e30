// The order of a stage's steps, and the rows that they keep alive.
#pragma once

#include <vector>

#include "schedule/packing.h"
#include "schedule/row_schedule.h"

namespace dunnock {

/// Who writes each tensor and who reads it last, as indices of tasks.
struct TensorUses {
  explicit TensorUses(const Workload& workload);

  /// -1 for an input.
  std::vector<int> writer;
  /// The count of tasks for an output. The writer, for a tensor that nothing reads.
  std::vector<int> last_reader;

  bool is_local(int tensor, const Stage& stage) const {
    return writer[tensor] >= stage.first_task && last_reader[tensor] < stage.end_task;
  }
};

/// Fills in a stage's steps. Each band is computed as late as it can be, from the first row down
/// or from the last row up.
void order_steps(const Workload& workload, const TensorUses& uses, bool is_upward, Stage& stage);

struct Ring {
  int tensor;
  /// From the start of the workspace.
  Place place;
};

/// In steps from the stage's first.
struct StageMemory {
  /// Those that the stage touches and that are kept whole.
  std::vector<int> tensors;
  /// One for each of those, and last the workspace: the scratch and then the rings.
  std::vector<Claim> claims;
  std::vector<Ring> rings;
};

StageMemory memory_of(const Workload& workload, const TensorUses& uses, const Stage& stage,
                      int64_t scratch_bytes);

}  // namespace dunnock
