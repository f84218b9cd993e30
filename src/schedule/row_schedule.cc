#include "schedule/row_schedule.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <numeric>

#include "core/error.h"
#include "schedule/row_placement.h"

namespace dunnock {
namespace {

// These bound the search. A long stage is there to save RAM, so wide bands are of no use to it.
constexpr std::array<int64_t, 9> kBands = {1, 2, 3, 4, 5, 6, 7, 8, 12};
constexpr int kLongestStage = 24;
constexpr int kLongestStageWithWideBands = 5;
constexpr int64_t kWidestBandOfLongStage = 2;
/// Each limit on RAM that is tried is this much below what the last one's plan needed.
constexpr double kLimitRatio = 0.985;
/// A large workspace pins the tensors beside it to the middle of the arena, and a stage that nearly
/// fills the arena has no room for that. So plans are also tried that count both as instructions.
constexpr std::array<int64_t, 3> kInstructionsPerAwkwardByte = {0, 4, 32};
constexpr double kRoomyShare = 0.8;

/// For choosing a kernel, calling it and asking for an observer.
constexpr int64_t kInstructionsPerStep = 40;
constexpr double kDefaultSlowdown = 1.03;

/// One way to run the tasks [first_task, end_task).
struct StageOption {
  int first_task;
  int end_task;
  int64_t band;
  Price price;
  /// The most that is live at once. A placement may need more.
  int64_t bytes;
  int64_t workspace_bytes;
};

class StageOptions {
 public:
  StageOptions(const Workload& workload, const TensorUses& uses)
      : workload_(workload), uses_(uses), crossing_bytes_(workload.tasks.size() + 2) {
    for (size_t tensor = 0; tensor < workload.tensors.size(); ++tensor) {
      crossing_bytes_[uses.writer[tensor] + 1] += workload.tensors[tensor].bytes();
      crossing_bytes_[uses.last_reader[tensor] + 1] -= workload.tensors[tensor].bytes();
    }
    std::partial_sum(crossing_bytes_.begin(), crossing_bytes_.end(), crossing_bytes_.begin());
  }

  /// In order of their first task.
  std::vector<StageOption> all() {
    std::vector<StageOption> options;
    const int tasks = static_cast<int>(workload_.tasks.size());
    for (int first = 0; first < tasks; ++first) {
      options.push_back(option(first, first + 1, rows(first)));
      int64_t most_rows = 0;
      for (int end = first + 1; end <= std::min(tasks, first + kLongestStage); ++end) {
        if (!workload_.tasks[end - 1].is_divisible || rows(end - 1) == 1) break;
        most_rows = std::max(most_rows, rows(end - 1));
        const bool is_long = end - first > kLongestStageWithWideBands;
        for (const int64_t band : kBands) {
          if (band >= most_rows || (is_long && band > kWidestBandOfLongStage)) break;
          options.push_back(option(first, end, band));
        }
      }
    }
    return options;
  }

 private:
  int64_t rows(int task) const { return workload_.tensors[workload_.tasks[task].output].rows; }

  const Price& price(int task, int64_t band) {
    const auto [entry, is_new] = prices_.try_emplace({task, band});
    if (is_new) entry->second = workload_.tasks[task].price(band);
    return entry->second;
  }

  StageOption option(int first, int end, int64_t band) {
    Stage stage{first, end, band};
    order_steps(workload_, uses_, false, stage);
    Price total{kInstructionsPerStep * std::ssize(stage.steps)};
    for (int task = first; task < end; ++task) {
      total.instructions += price(task, band).instructions;
      total.scratch_bytes = std::max(total.scratch_bytes, price(task, band).scratch_bytes);
    }
    const StageMemory memory = memory_of(workload_, uses_, stage, total.scratch_bytes);
    int64_t untouched_bytes = crossing_bytes_[first];
    for (const int tensor : memory.tensors) {
      if (uses_.writer[tensor] < first) untouched_bytes -= workload_.tensors[tensor].bytes();
    }
    return {first,
            end,
            band,
            total,
            untouched_bytes + peak_of(memory.claims).bytes,
            memory.claims.back().bytes};
  }

  const Workload& workload_;
  const TensorUses& uses_;
  /// Entry t is the size of the tensors that are written before task t and read from it on.
  std::vector<int64_t> crossing_bytes_;
  std::map<std::pair<int, int64_t>, Price> prices_;
};

/// The fastest stages that cover all tasks and each stay within the limit, or none.
std::vector<StageOption> fastest_stages(const std::vector<StageOption>& options, int64_t limit,
                                        int64_t instructions_per_byte) {
  const int tasks = options.back().end_task;
  const auto roomy = static_cast<int64_t>(static_cast<double>(limit) * kRoomyShare);
  std::vector<int64_t> instructions(tasks + 1);
  std::vector<const StageOption*> ending_at(tasks + 1);
  for (const StageOption& option : options) {
    const bool is_reached = option.first_task == 0 || ending_at[option.first_task] != nullptr;
    if (!is_reached || option.bytes > limit) continue;
    const int64_t awkward_bytes =
        option.workspace_bytes + std::max<int64_t>(0, option.bytes - roomy);
    const int64_t total = instructions[option.first_task] + option.price.instructions +
                          instructions_per_byte * awkward_bytes;
    if (ending_at[option.end_task] == nullptr || total < instructions[option.end_task]) {
      ending_at[option.end_task] = &option;
      instructions[option.end_task] = total;
    }
  }
  std::vector<StageOption> stages;
  for (const StageOption* last = ending_at[tasks]; last != nullptr;
       last = ending_at[last->first_task]) {
    stages.push_back(*last);
  }
  std::ranges::reverse(stages);
  return stages;
}

/// The lowest limit for which there are stages.
int64_t least_limit(const std::vector<StageOption>& options) {
  std::vector<int64_t> least(options.back().end_task + 1, std::numeric_limits<int64_t>::max());
  least[0] = 0;
  for (const StageOption& option : options) {
    least[option.end_task] =
        std::min(least[option.end_task], std::max(least[option.first_task], option.bytes));
  }
  return least.back();
}

RowSchedule placed(const Workload& workload, const TensorUses& uses,
                   const std::vector<StageOption>& stages) {
  RowSchedule schedule;
  std::vector<int64_t> scratch_bytes;
  for (const StageOption& stage : stages) {
    schedule.stages.push_back({stage.first_task, stage.end_task, stage.band});
    schedule.instructions += stage.price.instructions;
    scratch_bytes.push_back(stage.price.scratch_bytes);
  }
  place_rows(workload, uses, scratch_bytes, schedule);
  return schedule;
}

}  // namespace

std::vector<RowSchedule> row_schedules(const Workload& workload) {
  ensure(!workload.tasks.empty(), "a schedule has a task");
  const TensorUses uses(workload);
  const std::vector<StageOption> options = StageOptions(workload, uses).all();
  const int64_t least = least_limit(options);

  std::vector<RowSchedule> schedules;
  for (const int64_t instructions_per_byte : kInstructionsPerAwkwardByte) {
    for (int64_t limit = std::numeric_limits<int64_t>::max();;) {
      const std::vector<StageOption> stages = fastest_stages(options, limit, instructions_per_byte);
      schedules.push_back(placed(workload, uses, stages));
      const int64_t needed = std::ranges::max(stages, {}, &StageOption::bytes).bytes;
      if (needed == least) break;
      limit = std::max(least, static_cast<int64_t>(static_cast<double>(needed) * kLimitRatio));
    }
  }

  std::ranges::stable_sort(schedules, {}, [](const RowSchedule& schedule) {
    return std::pair(schedule.arena_bytes, schedule.instructions);
  });
  std::vector<RowSchedule> worth_having;
  for (RowSchedule& schedule : schedules) {
    if (worth_having.empty() || schedule.instructions < worth_having.back().instructions) {
      worth_having.push_back(std::move(schedule));
    }
  }
  return worth_having;
}

const RowSchedule* choose_schedule(const std::vector<RowSchedule>& schedules,
                                   std::optional<int64_t> arena_bytes) {
  if (arena_bytes) {
    const auto too_large =
        std::ranges::upper_bound(schedules, *arena_bytes, {}, &RowSchedule::arena_bytes);
    return too_large == schedules.begin() ? nullptr : &too_large[-1];
  }
  const double slowest = kDefaultSlowdown * static_cast<double>(schedules.back().instructions);
  return &*std::ranges::find_if(schedules, [&](const RowSchedule& schedule) {
    return static_cast<double>(schedule.instructions) <= slowest;
  });
}

}  // namespace dunnock
