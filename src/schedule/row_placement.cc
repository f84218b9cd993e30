#include "schedule/row_placement.h"

#include <algorithm>
#include <numeric>

namespace dunnock {
namespace {

/// The claims of all stages on one line of time.
class Timeline {
 public:
  Timeline(const Workload& workload, const TensorUses& uses)
      : workload_(workload), uses_(uses), claim_of_(workload.tensors.size(), kNoClaim) {
    for (int tensor = 0; tensor < std::ssize(workload.tensors); ++tensor) {
      const int64_t bytes = workload.tensors[tensor].bytes();
      if (workload.tensors[tensor].is_input)
        claim_of_[tensor] = add({bytes, {{0, 1, 0, bytes}}, true}, -1);
    }
  }

  void append(Stage& stage, int64_t scratch_bytes) {
    const bool is_upward = goes_upward(stage);
    order_steps(workload_, uses_, is_upward, stage);
    StageMemory memory = memory_of(workload_, uses_, stage, scratch_bytes);
    const int64_t start = std::ssize(task_at_);
    for (Claim& claim : memory.claims) {
      for (LiveSpan& span : claim.spans) {
        span.first_step += start;
        span.end_step += start;
      }
    }
    // A tensor has to keep clear of the workspace of the stage that reads it, so that goes first.
    const int turn = 2 * static_cast<int>(workspaces_.size());
    workspaces_.push_back(
        {add(std::move(memory.claims.back()), turn - 2), std::move(memory.rings)});
    for (size_t i = 0; i < memory.tensors.size(); ++i) {
      Claim& claim = memory.claims[i];
      int& index = claim_of_[memory.tensors[i]];
      if (index == kNoClaim) {
        claim.prefers_high = is_upward;
        index = add(std::move(claim), turn + 1);
      } else {
        keep_whole(claims_[index], start);
        std::ranges::copy(claim.spans, std::back_inserter(claims_[index].spans));
      }
    }
    for (const Step& step : stage.steps) task_at_.push_back(step.task);
  }

  void place(RowSchedule& schedule) {
    task_at_.push_back(task_at_.back());
    for (size_t tensor = 0; tensor < claim_of_.size(); ++tensor) {
      if (workload_.tensors[tensor].is_output)
        keep_whole(claims_[claim_of_[tensor]], std::ssize(task_at_));
    }
    // Time is the better order for chains of layers, and size for graphs that branch much.
    const Arena by_time = pack_by([&](int claim) { return turns_[claim]; });
    const Arena by_size = pack_by([&](int claim) { return -claims_[claim].bytes; });
    const Arena& arena = by_size.bytes < by_time.bytes ? by_size : by_time;
    schedule.arena_bytes = arena.bytes;
    const std::vector<int64_t> live = live_bytes(claims_);
    schedule.fullest_task = task_at_[std::ranges::max_element(live) - live.begin()];
    schedule.task_bytes.resize(workload_.tasks.size());
    for (size_t step = 0; step < std::min(live.size(), task_at_.size()); ++step) {
      int64_t& most = schedule.task_bytes[task_at_[step]];
      most = std::max(most, live[step]);
    }
    schedule.places.resize(claim_of_.size());
    for (size_t tensor = 0; tensor < claim_of_.size(); ++tensor) {
      if (claim_of_[tensor] != kNoClaim)
        schedule.places[tensor] = {arena.offsets[claim_of_[tensor]]};
    }
    for (size_t stage = 0; stage < workspaces_.size(); ++stage) {
      const int64_t offset = arena.offsets[workspaces_[stage].claim];
      schedule.stages[stage].scratch_offset = offset;
      for (const auto& [tensor, place] : workspaces_[stage].rings) {
        schedule.places[tensor] = {offset + place.offset, place.ring_rows};
      }
    }
  }

 private:
  static constexpr int kNoClaim = -1;

  struct Workspace {
    int claim;
    std::vector<Ring> rings;
  };

  int add(Claim claim, int turn) {
    claims_.push_back(std::move(claim));
    turns_.push_back(turn);
    return static_cast<int>(claims_.size()) - 1;
  }

  static void keep_whole(Claim& claim, int64_t end_step) {
    const int64_t first_step = claim.spans.back().end_step;
    if (first_step < end_step) claim.spans.push_back({first_step, end_step, 0, claim.bytes});
  }

  /// Away from the end that holds the largest tensor that the stage can write over.
  bool goes_upward(const Stage& stage) const {
    int64_t largest = -1;
    bool is_upward = false;
    for (int task = stage.first_task; task < stage.end_task; ++task) {
      if (workload_.tasks[task].is_ordered) return false;
      for (const Task::Read& read : workload_.tasks[task].reads) {
        if (claim_of_[read.tensor] == kNoClaim) continue;
        const Claim& claim = claims_[claim_of_[read.tensor]];
        const bool dies = uses_.last_reader[read.tensor] < stage.end_task;
        if (const int64_t bytes = dies ? claim.bytes : 0; bytes > largest) {
          largest = bytes;
          is_upward = !claim.prefers_high;
        }
      }
    }
    return is_upward;
  }

  template <typename Key>
  Arena pack_by(Key&& key) const {
    std::vector<int> order(claims_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, key);
    std::vector<Claim> ordered(order.size());
    std::ranges::transform(order, ordered.begin(), [&](int claim) { return claims_[claim]; });
    const Arena packed = pack_claims(ordered, kRowScheduleAlignment);
    Arena arena = packed;
    for (size_t i = 0; i < order.size(); ++i) arena.offsets[order[i]] = packed.offsets[i];
    return arena;
  }

  const Workload& workload_;
  const TensorUses& uses_;
  std::vector<Claim> claims_;
  /// For each claim, its place in the order of time.
  std::vector<int> turns_;
  /// For each tensor that is kept whole.
  std::vector<int> claim_of_;
  std::vector<Workspace> workspaces_;
  /// At step 0 the user writes the inputs, and at the last reads the outputs.
  std::vector<int> task_at_{0};
};

}  // namespace

void place_rows(const Workload& workload, const TensorUses& uses,
                std::span<const int64_t> scratch_bytes, RowSchedule& schedule) {
  Timeline timeline(workload, uses);
  for (size_t i = 0; i < schedule.stages.size(); ++i)
    timeline.append(schedule.stages[i], scratch_bytes[i]);
  timeline.place(schedule);
}

}  // namespace dunnock
