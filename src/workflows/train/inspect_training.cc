#include "dunnock/train.h"
#include "mcu/training/ram_steps.h"
#include "passes/training/selection.h"
#include "workflows/model_state.h"

namespace dunnock {

std::vector<TrainingRam> inspect_training(const Model& model, const TrainerOptions& options,
                                          const Target& target) {
  const Graph& graph = model.state().graph();
  const training::Recipe recipe{options.loss, options.accumulation};
  const training::Selection full = training::full_selection(graph, options.loss);
  const training::Selection planned =
      options.plan ? training::selection_of(graph, *options.plan) : full;
  std::vector<TrainingRam> rows;
  for (const auto& [step, bytes] :
       mcu::training_ram_steps(training::differentiate(graph, full, recipe),
                               training::differentiate(graph, planned, recipe), target))
    rows.push_back({step, bytes});
  return rows;
}

}  // namespace dunnock
