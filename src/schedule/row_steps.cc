#include "schedule/row_steps.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace dunnock {
namespace {

struct RowRange {
  int64_t first = 0;
  int64_t end = 0;

  bool is_empty() const { return first >= end; }
  RowRange hull(RowRange other) const {
    if (is_empty() || other.is_empty()) return is_empty() ? other : *this;
    return {std::min(first, other.first), std::max(end, other.end)};
  }
  RowRange overlap(RowRange other) const {
    return {std::max(first, other.first), std::min(end, other.end)};
  }
  bool holds(RowRange other) const {
    return other.is_empty() || (first <= other.first && other.end <= end);
  }
};

RowRange rows_read(const Workload& workload, const Task::Read& read, const Step& step) {
  const RowRange all{0, workload.tensors[read.tensor].rows};
  if (!read.rows) return all;
  return all.overlap({read.rows->position(step.first_row, 0),
                      read.rows->position(step.end_row - 1, read.rows->size - 1) + 1});
}

class StepOrder {
 public:
  StepOrder(const Workload& workload, const TensorUses& uses, bool is_upward, Stage& stage)
      : workload_(workload),
        uses_(uses),
        is_upward_(is_upward),
        stage_(stage),
        done_(stage.end_task - stage.first_task) {}

  /// Tasks that nothing in the stage reads pull the others along, and keep pace with each other.
  void run() {
    std::vector<int> pulling(done_.size());
    std::iota(pulling.begin(), pulling.end(), stage_.first_task);
    for (int task = stage_.first_task; task < stage_.end_task; ++task) {
      for (const Task::Read& read : workload_.tasks[task].reads) {
        std::erase(pulling, uses_.writer[read.tensor]);
      }
    }
    const auto share_done = [&](int task) {
      return static_cast<double>(done(task).end - done(task).first) / rows(task);
    };
    for (;;) {
      const int task = std::ranges::min(pulling, {}, share_done);
      if (is_finished(task)) break;
      advance(task);
    }
    // A stride can leave rows that nothing reads. They are computed too, for a whole trace.
    for (int task = stage_.end_task; task-- > stage_.first_task;) {
      while (!is_finished(task)) advance(task);
    }
  }

 private:
  int64_t rows(int task) const { return workload_.tensors[workload_.tasks[task].output].rows; }
  RowRange& done(int task) { return done_[task - stage_.first_task]; }
  bool is_finished(int task) { return done(task).holds({0, rows(task)}); }

  void advance(int task) {
    int64_t first = done(task).end;
    if (is_upward_) {
      const int64_t end = done(task).is_empty() ? rows(task) : done(task).first;
      first = (end - 1) / stage_.band * stage_.band;
    }
    const Step step{task, first, std::min(first + stage_.band, rows(task))};
    for (const Task::Read& read : workload_.tasks[task].reads) {
      const int writer = uses_.writer[read.tensor];
      if (writer < stage_.first_task) continue;
      const RowRange needed = rows_read(workload_, read, step);
      while (!done(writer).holds(needed)) advance(writer);
    }
    stage_.steps.push_back(step);
    done(task) = done(task).hull({step.first_row, step.end_row});
  }

  const Workload& workload_;
  const TensorUses& uses_;
  bool is_upward_;
  Stage& stage_;
  std::vector<RowRange> done_;
};

struct Touch {
  int64_t step;
  RowRange rows;
  bool is_write;
};

/// A row is live from its writing to its last reading. `written` and `wanted` are the rows that
/// were written before the first step and will be read after the last.
std::vector<LiveSpan> spans_of(const std::vector<Touch>& touches, RowRange written, RowRange wanted,
                               int64_t steps) {
  std::vector<RowRange> wanted_from(touches.size() + 1, wanted);
  for (size_t i = touches.size(); i-- > 0;) {
    wanted_from[i] = wanted_from[i + 1].hull(touches[i].is_write ? RowRange{} : touches[i].rows);
  }
  std::vector<LiveSpan> spans;
  const auto add = [&](int64_t first_step, int64_t end_step, RowRange rows) {
    if (first_step < end_step && !rows.is_empty()) {
      spans.push_back({first_step, end_step, rows.first, rows.end});
    }
  };
  int64_t step = 0;
  for (size_t i = 0; i < touches.size(); ++i) {
    const Touch& touch = touches[i];
    const RowRange waiting = written.overlap(wanted_from[i]);
    // A step that reads a tensor twice has its span already.
    if (touch.step < step) continue;
    add(step, touch.step, waiting);
    add(touch.step, touch.step + 1, waiting.hull(touch.rows));
    if (touch.is_write) written = written.hull(touch.rows);
    step = touch.step + 1;
  }
  add(step, steps, written.overlap(wanted));
  return spans;
}

/// For each tensor that the steps touch, its live rows in order of time.
std::map<int, std::vector<LiveSpan>> live_rows(const Workload& workload, const TensorUses& uses,
                                               const Stage& stage) {
  std::map<int, std::vector<Touch>> touches;
  for (int64_t i = 0; i < std::ssize(stage.steps); ++i) {
    const Step& step = stage.steps[i];
    const Task& task = workload.tasks[step.task];
    for (const Task::Read& read : task.reads) {
      touches[read.tensor].push_back({i, rows_read(workload, read, step), false});
    }
    touches[task.output].push_back({i, {step.first_row, step.end_row}, true});
  }
  std::map<int, std::vector<LiveSpan>> live;
  for (const auto& [tensor, its_touches] : touches) {
    const RowRange all{0, workload.tensors[tensor].rows};
    live[tensor] = spans_of(its_touches, uses.writer[tensor] < stage.first_task ? all : RowRange{},
                            uses.last_reader[tensor] >= stage.end_task ? all : RowRange{},
                            std::ssize(stage.steps));
  }
  return live;
}

}  // namespace

TensorUses::TensorUses(const Workload& workload)
    : writer(workload.tensors.size(), -1), last_reader(workload.tensors.size(), -1) {
  const int tasks = static_cast<int>(workload.tasks.size());
  for (int task = 0; task < tasks; ++task) {
    const int output = workload.tasks[task].output;
    writer[output] = last_reader[output] = task;
    for (const Task::Read& read : workload.tasks[task].reads) last_reader[read.tensor] = task;
  }
  for (size_t tensor = 0; tensor < writer.size(); ++tensor) {
    if (workload.tensors[tensor].is_output) last_reader[tensor] = tasks;
  }
}

void order_steps(const Workload& workload, const TensorUses& uses, bool is_upward, Stage& stage) {
  stage.steps.clear();
  StepOrder(workload, uses, is_upward, stage).run();
}

StageMemory memory_of(const Workload& workload, const TensorUses& uses, const Stage& stage,
                      int64_t scratch_bytes) {
  StageMemory memory;
  int64_t workspace = scratch_bytes;
  for (auto& [index, spans] : live_rows(workload, uses, stage)) {
    const RowTensor& tensor = workload.tensors[index];
    int64_t ring_rows = 0;
    for (LiveSpan& span : spans) {
      ring_rows = std::max(ring_rows, round_up(span.end - span.first, stage.band));
      span.first *= tensor.row_bytes;
      span.end *= tensor.row_bytes;
    }
    if (uses.is_local(index, stage) && ring_rows < tensor.rows) {
      workspace = round_up(workspace, kRowScheduleAlignment);
      memory.rings.push_back({index, {workspace, ring_rows}});
      workspace += ring_rows * tensor.row_bytes;
    } else if (!spans.empty()) {
      memory.tensors.push_back(index);
      memory.claims.push_back({tensor.bytes(), std::move(spans)});
    }
  }
  memory.claims.push_back({workspace, {{0, std::ssize(stage.steps), 0, workspace}}});
  return memory;
}

}  // namespace dunnock
