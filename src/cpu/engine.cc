#include "cpu/engine.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>

#include "core/error.h"
#include "cpu/runner.h"
#include "graph/batch.h"

namespace dunnock::cpu {
namespace {

/// Below this, a batch is done before a second thread could help.
constexpr int64_t kMacsWorthSharing = 4'000'000;
/// A thread's work between two reports of progress, which takes some tens of milliseconds.
constexpr int64_t kMacsInRound = 1'000'000'000;
constexpr int64_t kMostSamplesInRound = 1 << 16;
constexpr int64_t kMostRows = 64;

bool equal_but_for_batch(const Shape& a, const Shape& b) {
  return !a.empty() && !b.empty() && std::equal(a.begin() + 1, a.end(), b.begin() + 1, b.end());
}

/// Makes `outputs` fit the graph's, with axis 0 `repeats` times as long.
void fit_outputs(const Graph& graph, int64_t repeats, std::vector<Tensor>& outputs) {
  outputs.resize(graph.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Value& value = graph[graph.outputs[i]];
    const Shape& held = outputs[i].shape();
    const bool fits = repeats == 1 ? held == value.shape
                                   : equal_but_for_batch(held, value.shape) &&
                                         held[0] == repeats * value.shape[0];
    if (fits && outputs[i].dtype() == value.encoding.dtype) continue;
    Shape shape = value.shape;
    if (repeats != 1 && shape.empty()) shape = {1};
    if (repeats != 1) shape[0] *= repeats;
    outputs[i] = Tensor(value.encoding.dtype, shape);
  }
}

}  // namespace

class Engine::Implementation {
 public:
  Implementation(Graph source, EngineOptions chosen)
      : graph(std::move(source)),
        options{chosen.isa, std::max(1, chosen.threads)},
        pool(options.threads) {
    kernels_for(options.isa);
    takes_one_sample_ = std::all_of(graph.inputs.begin(), graph.inputs.end(), [&](ValueId id) {
      return !graph[id].shape.empty() && graph[id].shape[0] == 1;
    });
    for (const Node& node : graph.nodes) {
      macs_ += mac_count(graph, node);
      has_windows_ |= node.is<Conv>() || node.is<Pool>();
    }
  }

  static constexpr int64_t kOwnShapes = -1;

  Compiled& compiled(int64_t batch = kOwnShapes) {
    if (batch == 1 && takes_one_sample_) batch = kOwnShapes;
    const std::lock_guard lock(mutex_);
    std::unique_ptr<Compiled>& entry = plans_[batch];
    if (!entry)
      entry = std::make_unique<Compiled>(batch == kOwnShapes ? graph : with_batch(graph, batch),
                                         options);
    return *entry;
  }

  /// The inputs' batch size, or kOwnShapes.
  template <typename Input>
  int64_t check_inputs(std::span<const Input> inputs) const {
    if (inputs.size() != graph.inputs.size())
      refuse("the model takes {} inputs, but was given {}", graph.inputs.size(), inputs.size());
    bool are_own_shapes = true;
    for (size_t i = 0; i < inputs.size(); ++i)
      are_own_shapes &= inputs[i].shape() == graph[graph.inputs[i]].shape;
    const bool takes_batches = takes_one_sample_ || graph.has_free_batch;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Value& value = graph[graph.inputs[i]];
      const Shape& shape = inputs[i].shape();
      const bool fits = are_own_shapes || (takes_batches ? equal_but_for_batch(shape, value.shape)
                                                         : shape == value.shape);
      if (!fits || inputs[i].dtype() != value.encoding.dtype) {
        refuse("input '{}' is {}{}, but the model takes {}{}", value.name,
               name_of(inputs[i].dtype()), to_string(shape), name_of(value.encoding.dtype),
               to_string(value.shape));
      }
      if (!are_own_shapes && takes_batches && shape[0] != inputs[0].shape()[0]) {
        refuse("input '{}' holds {} samples, but the first input holds {}", value.name, shape[0],
               inputs[0].shape()[0]);
      }
    }
    return are_own_shapes ? kOwnShapes : inputs[0].shape()[0];
  }

  template <typename Input>
  void run(std::span<const Input> inputs, std::vector<Tensor>& outputs, const Progress& progress) {
    const int64_t batch = check_inputs(inputs);
    if (batch != kOwnShapes && (!graph.has_free_batch || are_samples_independent()))
      return run_in_rounds(inputs, outputs, batch, progress);
    with_bound_runner(compiled(batch), inputs, outputs,
                      [&](Runner& runner) { runner.run(pool, options.threads); });
  }

  template <typename Input, typename Use>
  static void with_bound_runner(Compiled& whole, std::span<const Input> inputs,
                                std::vector<Tensor>& outputs, Use&& use) {
    fit_outputs(whole.graph, 1, outputs);
    whole.with_runner([&](Runner& runner) {
      runner.bind(inputs, outputs);
      use(runner);
    });
  }

  /// Calls visit(step, runner) for each step of the plan for the graph's own shapes.
  template <typename Visit>
  void walk_steps(std::span<const Tensor> inputs, int repeats, Visit&& visit) {
    if (check_inputs(inputs) != kOwnShapes)
      refuse("a model's steps are traced and timed on inputs of its own batch size");
    Compiled& whole = compiled();
    std::vector<Tensor> outputs;
    with_bound_runner(whole, inputs, outputs, [&](const Runner& runner) {
      for (int repeat = 0; repeat < repeats; ++repeat) {
        for (size_t step = 0; step < whole.plan.steps.size(); ++step)
          visit(step, whole.plan.steps[step], runner);
      }
    });
  }

  const Graph graph;
  const EngineOptions options;
  ThreadPool pool;

 private:
  bool are_samples_independent() {
    std::call_once(independence_found_,
                   [&] { are_independent_ = takes_one_sample_ && has_independent_samples(graph); });
    return are_independent_;
  }

  /// Images go one at a time, which keeps each in the cache. Rows go in dozens, so that they share
  /// the loading of weights; only a few sizes occur, since each is a plan with its own copy of
  /// those.
  int64_t piece_size(int64_t samples_left) {
    if (has_windows_ || !are_samples_independent()) return 1;
    return samples_left >= kMostRows ? kMostRows : samples_left >= 8 ? 8 : 1;
  }

  template <typename Input>
  void run_in_rounds(std::span<const Input> inputs, std::vector<Tensor>& outputs, int64_t batch,
                     const Progress& progress) {
    fit_outputs(graph, batch, outputs);
    const int64_t samples_each = std::min(kMacsInRound / (macs_ + 1), kMostSamplesInRound);
    const int64_t round = options.threads * kMostRows * (1 + samples_each / kMostRows);
    for (int64_t start = 0; start < batch; start += round) {
      if (start > 0 && progress) progress("running", start, batch);
      run_in_pieces(inputs, outputs, batch, start, std::min(round, batch - start));
    }
  }

  /// Runs `count` samples of the batch, from `start` on.
  template <typename Input>
  void run_in_pieces(std::span<const Input> inputs, std::vector<Tensor>& outputs, int64_t batch,
                     int64_t start, int64_t count) {
    const bool is_worth_sharing = macs_ * count >= kMacsWorthSharing;
    const auto shares =
        static_cast<int>(is_worth_sharing ? std::min<int64_t>(options.threads, count) : 1);
    const auto run_share = [&](int share) {
      const int64_t end = start + count * (share + 1) / shares;
      int64_t first = start + count * share / shares;
      while (first < end) {
        const int64_t size = piece_size(end - first);
        compiled(size).with_runner([&](Runner& runner) {
          for (; first + size <= end; first += size) {
            runner.bind(inputs, outputs, first, batch);
            runner.run(pool, 1);
          }
        });
      }
    };
    shares > 1 ? pool.for_each(shares, run_share) : run_share(0);
  }

  bool takes_one_sample_ = false;
  bool has_windows_ = false;
  int64_t macs_ = 0;
  std::once_flag independence_found_;
  bool are_independent_ = false;

  std::mutex mutex_;
  std::map<int64_t, std::unique_ptr<Compiled>> plans_;
};

Engine::Engine(Graph graph, EngineOptions options)
    : implementation_(std::make_unique<Implementation>(std::move(graph), options)) {}

Engine::~Engine() = default;

const Graph& Engine::graph() const { return implementation_->graph; }

void Engine::run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs) const {
  if (!inputs.empty() && inputs.data() == outputs.data())
    refuse("the outputs of a run cannot be its inputs");
  implementation_->run(inputs, outputs, {});
}

void Engine::run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
                 const Progress& progress) const {
  implementation_->run(inputs, outputs, progress);
}

std::vector<Tensor> Engine::run(std::span<const Tensor> inputs) const {
  std::vector<Tensor> outputs;
  run(inputs, outputs);
  return outputs;
}

int64_t Engine::arena_bytes() const { return implementation_->compiled().plan.arena_bytes; }

std::vector<StepInfo> Engine::steps() const {
  std::vector<StepInfo> steps;
  for (const Step& step : implementation_->compiled().plan.steps) steps.push_back(step.info);
  return steps;
}

std::vector<double> Engine::time_steps(std::span<const Tensor> inputs, int repeats) const {
  using Clock = std::chrono::steady_clock;
  std::vector<std::vector<double>> times(implementation_->compiled().plan.steps.size());
  implementation_->walk_steps(
      inputs, std::max(1, repeats), [&](size_t index, const Step& step, const Runner& runner) {
        const Clock::time_point start = Clock::now();
        runner.run_step(step, implementation_->pool, implementation_->options.threads);
        times[index].push_back(
            std::chrono::duration<double, std::micro>(Clock::now() - start).count());
      });
  std::vector<double> medians;
  for (std::vector<double>& samples : times) {
    std::sort(samples.begin(), samples.end());
    medians.push_back(samples[samples.size() / 2]);
  }
  return medians;
}

std::vector<Tensor> Engine::trace(std::span<const Tensor> inputs) const {
  std::vector<Tensor> values(graph().values.size());
  implementation_->walk_steps(inputs, 1, [&](size_t, const Step& step, const Runner& runner) {
    runner.run_step(step, implementation_->pool, implementation_->options.threads);
    if (step.info.nodes.empty()) return;
    const ValueId id = graph().nodes[step.info.nodes.back()].output;
    values[id] = read_stored(step.result, runner.address(step.result.buffer), graph()[id]);
  });
  for (size_t i = 0; i < inputs.size(); ++i) values[graph().inputs[i]] = inputs[i];
  return values;
}

}  // namespace dunnock::cpu
