#include "dunnock/bench.h"

#include <algorithm>
#include <chrono>

#include "core/error.h"
#include "core/random.h"
#include "passes/layer_names.h"
#include "workflows/model_state.h"
#include "workflows/verify/inputs.h"

namespace dunnock {
namespace {

using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

constexpr int kLeastTimings = 5;
/// Quicker runs are timed several at once, so that reading the clock does not count.
constexpr double kLeastTimingUs = 20;

/// `batch` is 0 for the graph's own shapes.
std::vector<Tensor> bench_inputs(Graph graph, int64_t batch) {
  for (const ValueId id : graph.inputs) {
    if (batch > 0 && !graph[id].shape.empty()) graph[id].shape[0] = batch;
  }
  Random random(0);
  return generate_inputs(graph, Pattern::kNoise, random);
}

/// Microseconds for each run, by timings of `runs_each` runs, in ascending order.
std::vector<double> time_runs(const cpu::Engine& engine, std::span<const Tensor> inputs,
                              std::vector<Tensor>& outputs, int runs_each, double seconds) {
  std::vector<double> times;
  for (double total = 0; times.size() < kLeastTimings || total < seconds * 1e6;) {
    const Clock::time_point start = Clock::now();
    for (int run = 0; run < runs_each; ++run) engine.run(inputs, outputs);
    const double elapsed = Microseconds(Clock::now() - start).count();
    times.push_back(elapsed / runs_each);
    total += elapsed;
  }
  std::sort(times.begin(), times.end());
  return times;
}

std::vector<StepTime> time_each_step(const ModelState& state, int repeats) {
  const Graph& graph = state.optimized();
  const std::vector<std::string> names = layer_names(graph, state.graph());
  const std::vector<double> times = state.engine().time_steps(bench_inputs(graph, 0), repeats);
  std::vector<StepTime> steps;
  for (const cpu::StepInfo& info : state.engine().steps()) {
    StepTime step{.kernel = info.kernel, .median_us = times[steps.size()]};
    for (const int node : info.nodes) {
      step.layers.push_back(names[node]);
      step.macs += mac_count(graph, graph.nodes[node]);
    }
    steps.push_back(std::move(step));
  }
  return steps;
}

}  // namespace

BenchReport bench(const Model& model, const BenchOptions& options) {
  if (options.batch < 0) refuse("the batch is {}, but must be at least 1", options.batch);
  const ModelState& state = model.state();
  const std::vector<Tensor> inputs = bench_inputs(state.graph(), options.batch);
  std::vector<Tensor> outputs;
  const double warm_us = time_runs(state.engine(), inputs, outputs, 1, options.seconds / 10)[0];
  const int runs_each = 1 + static_cast<int>(kLeastTimingUs / std::max(warm_us, 0.01));
  const std::vector<double> times =
      time_runs(state.engine(), inputs, outputs, runs_each, options.seconds);

  BenchReport report{
      .median_us = times[times.size() / 2],
      .fastest_us = times[0],
      .percentile_90_us = times[times.size() * 9 / 10],
      .runs = std::ssize(times) * runs_each,
      .batch = inputs.empty() || inputs[0].shape().empty() ? 1 : inputs[0].shape()[0],
      .threads = state.engine_options().threads,
      .isa = state.engine_options().isa};
  if (options.times_steps)
    report.steps = time_each_step(state, static_cast<int>(std::min<int64_t>(report.runs, 200)));
  return report;
}

}  // namespace dunnock
