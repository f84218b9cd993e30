#include "core/error.h"
#include "dunnock/train.h"
#include "mcu/training/ram_steps.h"
#include "passes/training/classifier.h"
#include "passes/training/selection.h"
#include "workflows/model_state.h"

namespace dunnock {

std::vector<TrainingRam> inspect_training(const Model& model, const TrainerOptions& options,
                                          const Target& target, int64_t new_classes) {
  expect_no_state_to_train(model);
  if (new_classes < 0 || new_classes == 1)
    refuse("a classifier needs at least 2 classes, not {}", new_classes);
  Graph graph = model.state().graph();
  if (new_classes > 0) graph = training::with_new_classifier(std::move(graph), new_classes);
  const training::Recipe recipe{options.loss, options.accumulation};
  const training::Selection full = training::full_selection(graph, options.loss);
  const training::Selection planned = training::planned_or_full(graph, options.plan, options.loss);
  std::vector<TrainingRam> rows;
  for (const auto& [step, bytes] :
       mcu::training_ram_steps(training::differentiate(graph, full, recipe),
                               training::differentiate(graph, planned, recipe), target))
    rows.push_back({step, bytes});
  return rows;
}

}  // namespace dunnock
