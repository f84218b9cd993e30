#include "cpu/training/host_learner.h"

#include <algorithm>

#include "cpu/lowering.h"
#include "cpu/runner.h"
#include "cpu/training/backward.h"

namespace dunnock::cpu {
namespace {

using training::Gradient;
using training::TrainedLayer;
using training::TrainingGraph;

/// The activations that the backward pass reads, which fusion must leave whole.
std::vector<ValueId> kept_values(const TrainingGraph& graph) {
  const Graph& forward = graph.forward;
  std::vector<ValueId> kept = {graph.objective.output, graph.objective.input};
  for (const Gradient& gradient : graph.gradients) {
    if (gradient.mask) kept.push_back(gradient.value);
    if (gradient.kind != Gradient::kThrough) continue;
    const training::Rule rule =
        training::rule_of(forward, forward.nodes[gradient.node], gradient.input).value();
    kept.insert(kept.end(), rule.reads.begin(), rule.reads.end());
  }
  for (const TrainedLayer& layer : graph.layers) {
    if (layer.weights.count > 0) kept.push_back(forward.nodes[layer.node].inputs[0]);
  }
  return kept;
}

/// Empty if a trained layer has no kernel, as when its sums could pass 32 bits.
std::optional<Plan> compile_step(StepContext& context, const EngineOptions& options) {
  const TrainingGraph& graph = context.graph;
  Planner planner(graph.forward, options, kept_values(graph));
  for (const TrainedLayer& layer : graph.layers)
    planner.live_layers[layer.node] = {trained_requantizations(graph, layer),
                                       layer.weights.count > 0};
  lower_nodes(planner);

  // A layer is updated as soon as its own gradient and the one through it exist.
  std::vector<std::vector<const TrainedLayer*>> updates(graph.gradients.size());
  std::vector<int> through(graph.forward.nodes.size());
  for (int i = 0; i < std::ssize(graph.gradients); ++i) {
    if (graph.gradients[i].kind == Gradient::kThrough) through[graph.gradients[i].node] = i;
  }
  for (const TrainedLayer& layer : graph.layers) {
    if (planner.live_layers[layer.node].biases.empty()) return std::nullopt;
    updates[std::max(layer.gradient, through[layer.node])].push_back(&layer);
  }
  Backward backward{planner, context};
  for (const std::vector<const TrainedLayer*>& layers : updates) {
    lower_gradient(backward);
    for (const TrainedLayer* layer : layers)
      lower_update(backward, *layer, planner.live_layers[layer->node]);
  }
  return std::move(planner).finish();
}

class HostLearner final : public training::Learner {
 public:
  HostLearner(std::unique_ptr<StepContext> context, Plan plan, int threads)
      : context_(std::move(context)), plan_(std::move(plan)), threads_(threads) {}

  firmware::LossResult step(std::span<const Tensor> inputs,
                            const training::Lesson& lesson) override {
    context_->lesson = lesson;
    find_ranges(context_->graph, context_->state, context_->ranges);
    runner_.bind(inputs, {});
    runner_.run(pool_, threads_);
    ++context_->state.steps();
    return context_->loss;
  }

  training::State state() override {
    for (const auto& write : context_->write_deltas) write();
    return context_->state;
  }

 private:
  std::unique_ptr<StepContext> context_;
  Plan plan_;
  int threads_;
  Runner runner_{plan_};
  ThreadPool pool_{threads_};
};

}  // namespace

std::unique_ptr<training::Learner> host_learner(TrainingGraph graph, const EngineOptions& options) {
  // A step gives only its loss.
  graph.forward.outputs.clear();
  auto context = std::make_unique<StepContext>(StepContext{std::move(graph)});
  std::optional<Plan> plan = compile_step(*context, options);
  if (!plan) return std::make_unique<training::ReferenceLearner>(context->graph);
  return std::make_unique<HostLearner>(std::move(context), std::move(*plan), options.threads);
}

}  // namespace dunnock::cpu
