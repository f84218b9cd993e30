// The order of a stage's steps, and the rows that they keep alive.
#pragma once

#include <span>
#include <vector>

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

/// The indices [first, end) of rows or bytes are in use during the steps [first_step, end_step).
struct LiveSpan {
  int64_t first_step;
  int64_t end_step;
  int64_t first;
  int64_t end;
};

/// Memory that needs a place in the arena.
struct Claim {
  static constexpr int kScratch = -1;

  int tensor;
  int64_t bytes;
  /// In bytes. A ring or a stage's scratch is wholly live throughout its stage.
  std::vector<LiveSpan> spans;
  bool is_whole_tensor;
};

/// What a stage needs for its scratch and for the tensors that it touches.
std::vector<Claim> claims_of(const Workload& workload, const TensorUses& uses, const Stage& stage,
                             int64_t scratch_bytes);

struct Peak {
  int64_t bytes;
  int64_t step;
};

/// The most bytes that are live at once.
Peak peak_of(std::span<const Claim> claims, int64_t steps);

}  // namespace dunnock
