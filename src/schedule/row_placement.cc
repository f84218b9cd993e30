#include "schedule/row_placement.h"

#include <algorithm>

#include "schedule/arena.h"

namespace dunnock {
namespace {

/// Offsets strictly between these are ruled out.
struct Blocked {
  int64_t above;
  int64_t below;
};

/// Where `claim` may not lie if `other` lies at 0.
std::optional<Blocked> blocked_by(const Claim& claim, const Claim& other) {
  std::optional<Blocked> blocked;
  auto mine = claim.spans.begin();
  auto theirs = other.spans.begin();
  while (mine != claim.spans.end() && theirs != other.spans.end()) {
    if (mine->first_step < theirs->end_step && theirs->first_step < mine->end_step) {
      const Blocked now{theirs->first - mine->end, theirs->end - mine->first};
      if (!blocked) blocked = now;
      blocked = {std::min(blocked->above, now.above), std::max(blocked->below, now.below)};
    }
    ++(mine->end_step < theirs->end_step ? mine : theirs);
  }
  return blocked;
}

class Packer {
 public:
  Packer(const std::vector<Claim>& claims, const std::vector<bool>& prefers_high)
      : claims_(claims), prefers_high_(prefers_high), conflicts_(claims.size()) {
    for (size_t i = 0; i < claims.size(); ++i) {
      if (claims[i].bytes > 0) by_time_.push_back(i);
    }
    std::ranges::stable_sort(by_time_, {},
                             [&](size_t i) { return claims[i].spans.front().first_step; });
    for (auto a = by_time_.begin(); a != by_time_.end(); ++a) {
      for (auto b = a + 1; b != by_time_.end(); ++b) {
        if (claims[*b].spans.front().first_step >= claims[*a].spans.back().end_step) break;
        if (const std::optional<Blocked> blocked = blocked_by(claims[*a], claims[*b])) {
          conflicts_[*a].emplace_back(*b, *blocked);
          conflicts_[*b].emplace_back(*a, Blocked{-blocked->below, -blocked->above});
        }
      }
    }
  }

  /// No one greedy order is best for all graphs, so it tries four.
  Arena pack(int64_t least_bytes) const {
    Arena best;
    for (const bool is_by_size : {false, true}) {
      for (const bool are_tensors_first : {false, true}) {
        std::vector<size_t> order = by_time_;
        std::ranges::stable_sort(order, {}, [&](size_t i) {
          return std::pair(claims_[i].is_whole_tensor != are_tensors_first,
                           is_by_size ? -claims_[i].bytes : 0);
        });
        Arena arena = pack_tightly(order, least_bytes);
        if (best.offsets.empty() || arena.bytes < best.bytes) best = std::move(arena);
      }
    }
    return best;
  }

 private:
  static constexpr int64_t kUnit = kRowScheduleAlignment;

  Arena pack_tightly(const std::vector<size_t>& order, int64_t least_bytes) const {
    int64_t too_few = round_up(least_bytes, kUnit) - kUnit;
    std::optional<Arena> arena;
    for (int64_t more = kUnit; !(arena = pack_into(order, too_few + more)); more *= 2) {
      too_few += more;
    }
    while (arena->bytes - too_few > kUnit) {
      const int64_t bytes = round_up((too_few + arena->bytes) / 2, kUnit);
      if (std::optional<Arena> smaller = pack_into(order, bytes)) {
        arena = std::move(smaller);
      } else {
        too_few = bytes;
      }
    }
    return *arena;
  }

  std::optional<Arena> pack_into(const std::vector<size_t>& order, int64_t bytes) const {
    Arena arena{std::vector<int64_t>(claims_.size()), bytes};
    std::vector<bool> is_placed(claims_.size());
    std::vector<Blocked> taken;
    for (const size_t claim : order) {
      // The high end is the low end of the arena seen in a mirror.
      const int64_t room = bytes - round_up(claims_[claim].bytes, kUnit);
      const auto seen = [&](int64_t offset) {
        return prefers_high_[claim] ? room - offset : offset;
      };
      taken.clear();
      for (const auto& [other, blocked] : conflicts_[claim]) {
        if (!is_placed[other]) continue;
        const int64_t a = seen(arena.offsets[other] + blocked.above);
        const int64_t b = seen(arena.offsets[other] + blocked.below);
        taken.push_back({std::min(a, b), std::max(a, b)});
      }
      std::ranges::sort(taken, {}, &Blocked::above);
      int64_t offset = 0;
      for (const Blocked& blocked : taken) {
        if (blocked.above < offset && offset < blocked.below)
          offset = round_up(blocked.below, kUnit);
      }
      if (offset > room) return std::nullopt;
      arena.offsets[claim] = seen(offset);
      is_placed[claim] = true;
    }
    return arena;
  }

  const std::vector<Claim>& claims_;
  const std::vector<bool>& prefers_high_;
  std::vector<size_t> by_time_;
  std::vector<std::vector<std::pair<size_t, Blocked>>> conflicts_;
};

/// The claims of all stages on one line of time.
class Timeline {
 public:
  Timeline(const Workload& workload, const TensorUses& uses)
      : workload_(workload), uses_(uses), claim_of_(workload.tensors.size(), -1) {
    for (int tensor = 0; tensor < std::ssize(workload.tensors); ++tensor) {
      const int64_t bytes = workload.tensors[tensor].bytes();
      if (workload.tensors[tensor].is_input) add({tensor, bytes, {{0, 1, 0, bytes}}, true}, true);
    }
  }

  /// Away from the end that holds the largest tensor that the stage can write over.
  bool goes_upward(const Stage& stage) const {
    int64_t largest = -1;
    bool is_upward = false;
    for (int task = stage.first_task; task < stage.end_task; ++task) {
      if (workload_.tasks[task].is_ordered) return false;
      for (const Task::Read& read : workload_.tasks[task].reads) {
        const int claim = claim_of_[read.tensor];
        if (claim < 0) continue;
        const bool dies = uses_.last_reader[read.tensor] < stage.end_task;
        if (const int64_t bytes = dies ? claims[claim].bytes : 0; bytes > largest) {
          largest = bytes;
          is_upward = !prefers_high[claim];
        }
      }
    }
    return is_upward;
  }

  void append(const Stage& stage, int64_t scratch_bytes, bool is_upward) {
    const int64_t start = std::ssize(task_at);
    for (Claim& claim : claims_of(workload_, uses_, stage, scratch_bytes)) {
      for (LiveSpan& span : claim.spans) {
        span.first_step += start;
        span.end_step += start;
      }
      if (claim.tensor == Claim::kScratch || claim_of_[claim.tensor] < 0) {
        const bool is_high = claim.is_whole_tensor && is_upward;
        add(std::move(claim), is_high);
        continue;
      }
      std::vector<LiveSpan>& spans = claims[claim_of_[claim.tensor]].spans;
      if (spans.back().end_step < start)
        spans.push_back({spans.back().end_step, start, 0, claim.bytes});
      spans.insert(spans.end(), claim.spans.begin(), claim.spans.end());
    }
    for (const Step& step : stage.steps) task_at.push_back(step.task);
  }

  /// Keeps the outputs to the end.
  void finish() {
    task_at.push_back(task_at.back());
    for (Claim& claim : claims) {
      if (claim.tensor != Claim::kScratch && workload_.tensors[claim.tensor].is_output) {
        claim.spans.push_back({claim.spans.back().end_step, std::ssize(task_at), 0, claim.bytes});
      }
    }
  }

  std::vector<Claim> claims;
  std::vector<bool> prefers_high;
  /// At step 0 the user writes the inputs.
  std::vector<int> task_at{0};

 private:
  void add(Claim claim, bool is_high) {
    if (claim.tensor != Claim::kScratch) claim_of_[claim.tensor] = static_cast<int>(claims.size());
    claims.push_back(std::move(claim));
    prefers_high.push_back(is_high);
  }

  const Workload& workload_;
  const TensorUses& uses_;
  std::vector<int> claim_of_;
};

}  // namespace

void place_rows(const Workload& workload, const TensorUses& uses,
                std::span<const int64_t> scratch_bytes, RowSchedule& schedule) {
  Timeline timeline(workload, uses);
  for (size_t i = 0; i < schedule.stages.size(); ++i) {
    const bool is_upward = timeline.goes_upward(schedule.stages[i]);
    order_steps(workload, uses, is_upward, schedule.stages[i]);
    timeline.append(schedule.stages[i], scratch_bytes[i], is_upward);
  }
  timeline.finish();

  const Peak peak = peak_of(timeline.claims, std::ssize(timeline.task_at));
  const Arena arena = Packer(timeline.claims, timeline.prefers_high).pack(peak.bytes);
  schedule.arena_bytes = arena.bytes;
  schedule.fullest_task = timeline.task_at[peak.step];
  schedule.places.resize(workload.tensors.size());
  auto stage = schedule.stages.begin();
  for (size_t i = 0; i < timeline.claims.size(); ++i) {
    const Claim& claim = timeline.claims[i];
    if (claim.tensor == Claim::kScratch) {
      stage++->scratch_offset = arena.offsets[i];
    } else {
      const RowTensor& tensor = workload.tensors[claim.tensor];
      schedule.places[claim.tensor] = {arena.offsets[i],
                                       claim.is_whole_tensor ? 0 : claim.bytes / tensor.row_bytes};
    }
  }
}

}  // namespace dunnock
