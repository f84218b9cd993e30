#include "schedule/row_schedule.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "core/random.h"

namespace dunnock {
namespace {

constexpr Slide kThreeRows{3, 1, 1, 1, 1};

class WorkloadBuilder {
 public:
  int input(int64_t rows, int64_t row_bytes) {
    workload.tensors.push_back({rows, row_bytes, true});
    return last_tensor();
  }

  /// Each band costs 100 instructions.
  int task(std::vector<Task::Read> reads, int64_t rows, int64_t row_bytes, int64_t scratch = 0) {
    workload.tensors.push_back({rows, row_bytes});
    const auto price = [=](int64_t band) {
      return Price{rows * row_bytes * 10 + ceil_div(rows, band) * 100, scratch};
    };
    workload.tasks.push_back({.reads = std::move(reads), .output = last_tensor(), .price = price});
    return last_tensor();
  }

  int window(int from, const Slide& slide, int64_t row_bytes, int64_t scratch = 0) {
    return task({{from, slide}}, slide.output_size(rows(from)), row_bytes, scratch);
  }

  const Workload& finish() {
    workload.tensors.back().is_output = true;
    return workload;
  }

  int64_t rows(int tensor) const { return workload.tensors[tensor].rows; }
  int last_tensor() const { return static_cast<int>(workload.tensors.size()) - 1; }

  Workload workload;
};

Workload random_workload(uint64_t seed) {
  Random random(seed);
  WorkloadBuilder build;
  const auto some_bytes = [&] { return random.integer(1, 40); };
  if (random.integer(0, 3) == 0) {
    build.task({}, random.integer(1, 40), some_bytes());
    build.workload.tasks[0].is_ordered = true;
  } else {
    for (int64_t i = random.integer(1, 2); i > 0; --i)
      build.input(random.integer(1, 40), some_bytes());
  }
  for (int64_t tasks = random.integer(1, 12); tasks > 0; --tasks) {
    const int last = build.last_tensor();
    const int from = random.integer(0, 3) == 0 ? random.integer(0, last) : last;
    const int other = random.integer(0, last);
    if (random.integer(0, 2) == 0) {
      const bool matches = build.rows(other) == build.rows(from);
      build.task({{from, Slide{}}, {other, matches ? std::optional(Slide{}) : std::nullopt}},
                 build.rows(from), some_bytes());
      build.workload.tasks.back().is_divisible = random.integer(0, 4) > 0;
    } else {
      Slide slide{random.integer(1, 5), random.integer(1, 3), random.integer(1, 2),
                  random.integer(0, 3), random.integer(0, 3)};
      if (slide.span() > build.rows(from)) slide.pad_to_same(build.rows(from));
      build.window(from, slide, some_bytes(), random.integer(0, 100));
    }
    build.workload.tensors.back().is_output = random.integer(0, 9) == 0;
  }
  return build.finish();
}

/// Follows a schedule with an arena in which each byte knows whose it is.
class Rehearsal {
 public:
  Rehearsal(const Workload& workload, const RowSchedule& schedule)
      : workload_(workload), schedule_(schedule), owners_(schedule.arena_bytes, kNobody) {}

  void run() {
    for_whole_tensors(&RowTensor::is_input, &Rehearsal::write);
    for_whole_tensors(&RowTensor::is_input, &Rehearsal::expect_intact);
    std::vector<int64_t> rows_done(workload_.tasks.size());
    for (const Stage& stage : schedule_.stages) {
      for (const Step& step : stage.steps) {
        const Task& task = workload_.tasks[step.task];
        const int64_t rows = workload_.tensors[task.output].rows;
        ASSERT_EQ(step.first_row % stage.band, 0);
        ASSERT_EQ(step.end_row, std::min(step.first_row + stage.band, rows));
        ASSERT_TRUE(task.is_divisible || step.end_row - step.first_row == rows);
        ASSERT_TRUE(!task.is_ordered || step.first_row == rows_done[step.task]);
        rows_done[step.task] += step.end_row - step.first_row;
        perform(stage, step);
      }
    }
    for (size_t task = 0; task < rows_done.size(); ++task) {
      ASSERT_EQ(rows_done[task], workload_.tensors[workload_.tasks[task].output].rows);
    }
    for_whole_tensors(&RowTensor::is_output, &Rehearsal::expect_intact);
  }

 private:
  using Owner = std::pair<int, int64_t>;
  static constexpr Owner kNobody{-1, 0};

  /// Writing comes before reading, so that any overlap of the two shows.
  void perform(const Stage& stage, const Step& step) {
    const Task& task = workload_.tasks[step.task];
    for (int64_t row = step.first_row; row < step.end_row; ++row) write(task.output, row);
    for (int64_t i = 0; i < task.price(stage.band).scratch_bytes; ++i) {
      owners_.at(stage.scratch_offset + i) = kNobody;
    }
    for (int64_t row = step.first_row; row < step.end_row; ++row) {
      expect_intact(task.output, row);
      ASSERT_EQ(start(task.output, row) - start(task.output, step.first_row),
                (row - step.first_row) * workload_.tensors[task.output].row_bytes);
      for (const auto& [tensor, slide] : task.reads) {
        const int64_t rows = workload_.tensors[tensor].rows;
        for (int64_t tap = 0; tap < (slide ? slide->size : rows); ++tap) {
          const int64_t from = slide ? slide->position(row, tap) : tap;
          if (from >= 0 && from < rows) expect_intact(tensor, from);
        }
      }
    }
  }

  void for_whole_tensors(bool RowTensor::*is_chosen, void (Rehearsal::*visit)(int, int64_t)) {
    for (int index = 0; index < std::ssize(workload_.tensors); ++index) {
      const RowTensor& tensor = workload_.tensors[index];
      for (int64_t row = 0; tensor.*is_chosen && row < tensor.rows; ++row)
        (this->*visit)(index, row);
    }
  }

  int64_t start(int tensor, int64_t row) const {
    const Place& place = schedule_.places[tensor];
    return place.offset + (place.ring_rows == 0 ? row : row % place.ring_rows) *
                              workload_.tensors[tensor].row_bytes;
  }

  void write(int tensor, int64_t row) {
    const int64_t first = start(tensor, row);
    for (int64_t i = 0; i < workload_.tensors[tensor].row_bytes; ++i)
      owners_.at(first + i) = {tensor, row};
  }

  void expect_intact(int tensor, int64_t row) {
    const auto first = owners_.begin() + start(tensor, row);
    const int64_t bytes = workload_.tensors[tensor].row_bytes;
    ASSERT_EQ(std::count(first, first + bytes, Owner(tensor, row)), bytes)
        << "row " << row << " of tensor " << tensor;
  }

  const Workload& workload_;
  const RowSchedule& schedule_;
  std::vector<Owner> owners_;
};

TEST(RowSchedule, NoRowIsLostBeforeItsLastReading) {
  for (uint64_t seed = 0; seed < 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Workload workload = random_workload(seed);
    for (const RowSchedule& schedule : row_schedules(workload)) Rehearsal(workload, schedule).run();
  }
}

TEST(RowSchedule, AChainOfAnyLengthRunsInOneTensorAndTwoRows) {
  WorkloadBuilder build;
  int x = build.input(30, 100);
  for (int i = 0; i < 40; ++i) x = build.window(x, kThreeRows, 100);
  EXPECT_EQ(row_schedules(build.finish()).front().arena_bytes, 32 * 100);
}

TEST(RowSchedule, AWideTensorNeverExistsWhole) {
  WorkloadBuilder build;
  const int x = build.input(40, 100);
  const int wide = build.window(build.window(x, {}, 600), kThreeRows, 600);
  build.task({{x, Slide{}}, {build.window(wide, {}, 100), Slide{}}}, 40, 100);
  const std::vector<RowSchedule> schedules = row_schedules(build.finish());
  // The input and one row more, three wide rows and one, and one narrow row.
  EXPECT_EQ(schedules.front().arena_bytes, 41 * 100 + 4 * 600 + 100);
  EXPECT_GE(schedules.back().arena_bytes, 2 * 40 * 600);
}

TEST(RowSchedule, NamesTheTaskThatNeedsMost) {
  WorkloadBuilder build;
  int x = build.input(20, 10);
  for (const int64_t scratch : {0, 0, 5000, 0}) x = build.task({{x}}, 1, 10, scratch);
  EXPECT_EQ(row_schedules(build.finish()).front().fullest_task, 2);
}

TEST(RowSchedule, ChoosesTheFastestThatFitsOrTheSmallestThatIsNearlyAsFast) {
  const std::vector<RowSchedule> schedules = {{.arena_bytes = 100, .instructions = 1031},
                                              {.arena_bytes = 200, .instructions = 1029},
                                              {.arena_bytes = 300, .instructions = 1000}};
  EXPECT_EQ(choose_schedule(schedules, std::nullopt), &schedules[1]);
  EXPECT_EQ(choose_schedule(schedules, 99), nullptr);
  EXPECT_EQ(choose_schedule(schedules, 199), schedules.data());
  EXPECT_EQ(choose_schedule(schedules, 300), &schedules[2]);
}

}  // namespace
}  // namespace dunnock
