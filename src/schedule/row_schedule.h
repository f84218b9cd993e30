// The device's schedule: which rows of which layer are computed when, and where they lie.
//
// Tasks run in stages. Within a stage they take turns, a band of rows at a time, so a tensor that
// only its own stage reads needs just a ring of a few rows. Other tensors are whole, but may take
// the place of rows that nothing will read again. What one step reads never overlaps what it
// writes, so kernels need not know any of this.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "graph/ops/window.h"

namespace dunnock {

struct RowTensor {
  int64_t rows;
  int64_t row_bytes;
  /// An input is there before the first step, and an output stays after the last.
  bool is_input = false;
  bool is_output = false;

  int64_t bytes() const { return rows * row_bytes; }
};

struct Price {
  int64_t instructions = 0;
  int64_t scratch_bytes = 0;
};

/// Something that computes one tensor.
struct Task {
  struct Read {
    int tensor;
    /// Which rows one row of the output needs. Without it, all.
    std::optional<Slide> rows;
  };

  std::vector<Read> reads;
  int output;
  /// Whether it can compute some rows without the others.
  bool is_divisible = true;
  /// Whether its rows have to come first to last, as a camera's do.
  bool is_ordered = false;
  /// Of the whole task, when each step computes `band` rows and the last what is left.
  std::function<Price(int64_t band)> price;
};

/// Tasks in an order in which they can run.
struct Workload {
  std::vector<RowTensor> tensors;
  std::vector<Task> tasks;
};

/// A task computes the rows [first_row, end_row) of its output.
struct Step {
  int task;
  int64_t first_row;
  int64_t end_row;
};

/// The tasks [first_task, end_task).
struct Stage {
  int first_task;
  int end_task;
  int64_t band;
  std::vector<Step> steps;
  int64_t scratch_offset = 0;
};

/// Row y lies at offset + y * row_bytes, with y taken modulo ring_rows unless that is 0. The rows
/// of one band lie together.
struct Place {
  int64_t offset = 0;
  int64_t ring_rows = 0;
};

struct RowSchedule {
  std::vector<Stage> stages;
  /// One for each tensor.
  std::vector<Place> places;
  int64_t arena_bytes = 0;
  int64_t instructions = 0;
  /// The task that runs when most memory is in use.
  int fullest_task = 0;
  /// For each task, the most memory in use while it runs.
  std::vector<int64_t> task_bytes;
};

constexpr int64_t kRowScheduleAlignment = 4;

/// The schedules worth having, from the smallest to the fastest.
std::vector<RowSchedule> row_schedules(const Workload& workload);

/// Of row_schedules(), the fastest within the budget, or null. Without a budget, the smallest
/// within 3% of the fastest.
const RowSchedule* choose_schedule(const std::vector<RowSchedule>& schedules,
                                   std::optional<int64_t> arena_bytes);

}  // namespace dunnock
