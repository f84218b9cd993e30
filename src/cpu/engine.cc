#include "cpu/engine.h"

#include <algorithm>
#include <chrono>

#include "core/error.h"
#include "cpu/batch_splitter.h"
#include "cpu/plan_cache.h"

namespace dunnock::cpu {
namespace {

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
      : options{chosen.isa, std::max(1, chosen.threads)},
        pool(options.threads),
        plans(std::move(source), options),
        splitter(plans, pool, options.threads) {
    kernels_for(options.isa);
  }

  static constexpr int64_t kOwnShapes = -1;

  /// The inputs' batch size, or kOwnShapes.
  template <typename Input>
  int64_t check_inputs(std::span<const Input> inputs) const {
    if (inputs.size() != graph.inputs.size())
      refuse("the model takes {} inputs, but was given {}", graph.inputs.size(), inputs.size());
    bool are_own_shapes = true;
    for (size_t i = 0; i < inputs.size(); ++i)
      are_own_shapes &= inputs[i].shape() == graph[graph.inputs[i]].shape;
    const bool takes_batches = plans.takes_one_sample() || graph.has_free_batch;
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
    if (batch != kOwnShapes && splitter.can_split()) {
      fit_outputs(graph, batch, outputs);
      return splitter.run(inputs, outputs, batch, progress);
    }
    with_bound_runner(batch == kOwnShapes ? plans.for_own_shapes() : plans.for_batch(batch), inputs,
                      outputs, [&](Runner& runner) { runner.run(pool, options.threads); });
  }

  template <typename Input, typename Use>
  static void with_bound_runner(Compiled& whole, std::span<const Input> inputs,
                                std::vector<Tensor>& outputs, Use&& use) {
    fit_outputs(*whole.graph, 1, outputs);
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
    Compiled& whole = plans.for_own_shapes();
    std::vector<Tensor> outputs;
    with_bound_runner(whole, inputs, outputs, [&](const Runner& runner) {
      for (int repeat = 0; repeat < repeats; ++repeat) {
        for (size_t step = 0; step < whole.plan.steps.size(); ++step)
          visit(step, whole.plan.steps[step], runner);
      }
    });
  }

  const EngineOptions options;
  ThreadPool pool;
  PlanCache plans;
  const Graph& graph = plans.graph();
  BatchSplitter splitter;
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

int64_t Engine::arena_bytes() const {
  return implementation_->plans.for_own_shapes().plan.arena_bytes;
}

std::vector<StepInfo> Engine::steps() const {
  std::vector<StepInfo> steps;
  for (const Step& step : implementation_->plans.for_own_shapes().plan.steps)
    steps.push_back(step.info);
  return steps;
}

std::vector<double> Engine::time_steps(std::span<const Tensor> inputs, int repeats) const {
  using Clock = std::chrono::steady_clock;
  std::vector<std::vector<double>> times(implementation_->plans.for_own_shapes().plan.steps.size());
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
