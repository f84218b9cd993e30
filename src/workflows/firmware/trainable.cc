#include "dunnock/trainable.h"

#include <array>
#include <cstring>

#include "core/error.h"
#include "core/files.h"
#include "dunnock/preprocessing.h"
#include "mcu/training/checkpoint.h"
#include "mcu/training/interface.h"
#include "mcu/training/plan.h"
#include "passes/training/classifier.h"
#include "passes/training/selection.h"
#include "workflows/firmware/exporting.h"
#include "workflows/model_state.h"
#include "workflows/train/results.h"

namespace dunnock {
namespace {

constexpr int64_t kMostSpareClasses = 1000;

/// The loss, the accumulation and the spare classes. The plan follows, as JSON.
using RecipeHead = std::array<int32_t, 3>;

std::string recipe_of(const TrainableOptions& options, const TrainingPlan& plan) {
  const RecipeHead head{static_cast<int32_t>(options.loss), options.accumulation,
                        static_cast<int32_t>(options.spare_classes)};
  return std::string(as_chars(std::as_bytes(std::span(head)))) + plan.to_json();
}

TrainableOptions options_in(std::string_view recipe) {
  RecipeHead head{};
  if (recipe.size() < sizeof head) refuse("it does not say what trains");
  std::memcpy(head.data(), recipe.data(), sizeof head);
  if (head[0] < 0 || head[0] > static_cast<int32_t>(Loss::kReconstruct))
    refuse("its loss is unknown");
  return {static_cast<Loss>(head[0]),
          TrainingPlan::from_json(std::string(recipe.substr(sizeof head))), head[1], head[2]};
}

struct Trainable {
  training::TrainingGraph graph;
  std::string recipe;
};

Trainable trainable_of(const Model& model, const TrainableOptions& options) {
  if (options.spare_classes < 0 || options.spare_classes > kMostSpareClasses)
    refuse("there is room for 0 to {} spare classes, not {}", kMostSpareClasses,
           options.spare_classes);
  if (options.spare_classes > 0 && options.loss != Loss::kCrossEntropy)
    refuse("spare classes are for a classifier, and do not go with this --loss");
  expect_no_state_to_train(model);
  Graph graph = model.state().graph();
  // A model that the loss does not fit is refused for that, and not for its last layer.
  const int64_t outputs = graph[training::objective_of(graph, options.loss).output].size();
  if (options.spare_classes > 0)
    graph = training::with_class_count(std::move(graph), outputs + options.spare_classes);
  const training::Selection selection =
      training::planned_or_full(graph, options.plan, options.loss);
  return {training::differentiate(graph, selection, {options.loss, options.accumulation}),
          recipe_of(options, training::plan_of(graph, selection))};
}

Merged merged(const Model& model, const mcu::Checkpoint& checkpoint) {
  const TrainableOptions options = options_in(checkpoint.recipe);
  const training::TrainingGraph graph = trainable_of(model, options).graph;
  const int64_t outputs = graph.forward[graph.objective.output].size();
  const int64_t classes = checkpoint.header.classes;
  const int64_t added = classes - (outputs - options.spare_classes);
  if (!checkpoint.header.is_for_same_model(mcu::checkpoint_header(graph, checkpoint.recipe)) ||
      added < 0 || classes > outputs)
    refuse("the weights, scales or shapes differ");

  training::State state(graph.layout);
  std::ranges::copy(as_bytes(checkpoint.state), state.bytes().begin());
  Graph trained = training::trained_graph(graph, state);
  if (classes < outputs) trained = training::with_class_count(std::move(trained), classes);
  Preprocessing settings = model.preprocessing();
  for (int64_t label = classes - added; label < classes && !settings.classes.empty(); ++label)
    settings.classes.push_back(fmt::format("class {}", label));
  settings.store_in(trained.metadata);
  return {model_of(std::move(trained), model.options()), state.steps(), added,
          weights_sha256(state)};
}

}  // namespace

Export export_trainable(const Model& model, const Target& target, const TrainableOptions& options,
                        const std::filesystem::path& folder, const std::string& name) {
  const auto [graph, recipe] = trainable_of(model, options);
  try {
    const mcu::Firmware firmware = mcu::plan_training(graph, target);
    return write_export(
        firmware,
        mcu::with_learning(about(model, name), graph, firmware, {options.spare_classes, recipe}),
        folder);
  } catch (const BudgetError& error) {
    if (options.plan) throw;
    throw BudgetError(fmt::format("{}. Without a --plan every layer trains; `train --ram SIZE "
                                  "--save-plan FILE` finds one that fits",
                                  error.what()),
                      error.least_bytes());
  }
}

Merged merge_checkpoint(const Model& model, const std::filesystem::path& checkpoint) {
  const std::string flash = read_file(checkpoint);
  return within(checkpoint.string(), [&]() -> Merged {
    std::string reason;
    std::vector<firmware::CheckpointHeader> tried;
    // Flash may still hold a checkpoint of the firmware before, with a higher number.
    for (const mcu::Checkpoint& found : mcu::find_checkpoints(flash)) {
      const auto is_same = [&](const firmware::CheckpointHeader& other) {
        return found.header.is_for_same_model(other);
      };
      if (std::ranges::any_of(tried, is_same)) continue;
      tried.push_back(found.header);
      try {
        return merged(model, found);
      } catch (const Error& error) {
        reason = error.what();
      }
    }
    refuse("belongs to another model ({}). Give the very file that was exported", reason);
  });
}

}  // namespace dunnock
