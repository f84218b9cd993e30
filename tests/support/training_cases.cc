#include "tests/support/training_cases.h"

#include <algorithm>
#include <cmath>

#include "core/random.h"
#include "graph/print.h"
#include "passes/training/selection.h"

namespace dunnock::testing {
namespace {

/// Close to the identity, so that the encodings of the case still fit.
Node near_identity(Graph& graph, ValueId from, ValueId to, Random& random) {
  const int64_t channels = graph[from].shape.back();
  Tensor weights(DType::kInt8, {channels, channels});
  for (int64_t i = 0; i < weights.size(); ++i)
    weights.set(i, static_cast<double>(i % (channels + 1) == 0 ? 100 : random.integer(-2, 2)));
  const std::string name = "around" + std::to_string(graph.values.size());
  const ValueId weight_id =
      graph.add_constant(name + ".weights", weights, Encoding::int8(0.01F, 0));
  const ValueId bias_id = graph.add_constant(name + ".bias", Tensor(DType::kInt32, {channels}));
  return {name, Dense{}, {from, weight_id, bias_id}, to};
}

ValueId twin_of(Graph& graph, ValueId id) {
  graph.values.push_back(graph[id]);
  graph.values.back().name += ".twin";
  return static_cast<ValueId>(graph.values.size()) - 1;
}

training::Selection some_selection(const std::vector<int>& layers, Random& random) {
  training::Selection selection{.biases_from =
                                    layers[random.integer(0, std::ssize(layers) - 1) / 2]};
  for (const int layer : layers) {
    if (random.chance(0.6))
      selection.weights[layer] = std::ldexp(1, -static_cast<int>(random.integer(0, 2)));
  }
  return selection;
}

}  // namespace

training::Lesson TrainingCase::lesson(int step) const {
  return {.label = static_cast<int32_t>(step % targets.size()),
          .targets = targets,
          .rate = rate,
          .seed = 7};
}

std::optional<TrainingCase> training_case(Case test, uint64_t seed, bool trains_all) {
  Graph& graph = test.graph;
  Random random(seed);
  const auto fits = [&](ValueId id) {
    return graph[id].encoding.dtype == DType::kInt8 && !graph[id].shape.empty() &&
           graph[id].size() > 0 && graph[id].shape.back() <= 300;
  };
  const ValueId result = graph.outputs.back();
  if (!fits(result) || !std::all_of(graph.inputs.begin(), graph.inputs.end(), fits))
    return std::nullopt;
  for (ValueId& input : graph.inputs) {
    const ValueId inner = std::exchange(input, twin_of(graph, input));
    graph.nodes.insert(graph.nodes.begin(), near_identity(graph, input, inner, random));
  }
  graph.outputs = {twin_of(graph, result)};
  graph.nodes.push_back(near_identity(graph, result, graph.outputs[0], random));

  training::Recipe recipe{Loss::kMeanSquaredError, trains_all ? kNeverSettles : 1};
  const std::vector<int> layers = training::trainable_layers(graph, recipe.loss);
  if (layers.front() != 0) return std::nullopt;
  training::Selection selection = training::full_selection(graph, recipe.loss);
  if (!trains_all) {
    selection = some_selection(layers, random);
    if (random.chance(0.2)) recipe.accumulation = 3;
    if (random.chance(0.5)) recipe.loss = Loss::kCrossEntropy;
    if (graph[graph.inputs[0]].size() == graph[result].size()) recipe.loss = Loss::kReconstruct;
  }

  TrainingCase made{training::differentiate(graph, selection, recipe), std::move(test.inputs)};
  for (int64_t i = 0; i < graph[result].size(); ++i)
    made.targets.push_back(static_cast<int32_t>(random.integer(-30000, 30000)));
  made.rate = std::ldexp(1.0F, -static_cast<int>(random.integer(2, 9)));
  return made;
}

::testing::AssertionResult learner_agrees(const TrainingCase& test, training::Learner& learner,
                                          int steps) {
  training::ReferenceLearner reference(test.graph);
  for (int step = 0; step < steps; ++step) {
    const uint64_t expected_loss = reference.step(test.inputs, test.lesson(step)).total;
    const uint64_t loss = learner.step(test.inputs, test.lesson(step)).total;
    const training::State expected = reference.state();
    const training::State actual = learner.state();
    const auto differs =
        std::mismatch(expected.bytes().begin(), expected.bytes().end(), actual.bytes().begin());
    if (loss == expected_loss && differs.first == expected.bytes().end()) continue;
    return ::testing::AssertionFailure()
           << "step " << step << " has the loss " << loss << " for " << expected_loss
           << ", and a state that agrees for " << differs.first - expected.bytes().begin() << " of "
           << expected.bytes().size() << " bytes\n"
           << to_string(test.graph.forward);
  }
  return ::testing::AssertionSuccess();
}

}  // namespace dunnock::testing
