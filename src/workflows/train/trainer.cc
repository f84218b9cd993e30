#include "dunnock/trainer.h"

#include <array>
#include <cmath>

#include "core/error.h"
#include "core/finite.h"
#include "cpu/training/host_learner.h"
#include "passes/training/selection.h"
#include "workflows/model_state.h"
#include "workflows/train/results.h"

namespace dunnock {

struct Trainer::Implementation {
  training::TrainingGraph graph;
  RunOptions run_options;
  std::unique_ptr<training::Learner> learner;
  uint32_t seed;
  float rate = 1e-3F;

  int64_t outputs() const { return graph.forward[graph.objective.output].size(); }

  void expect_loss(Loss loss) const {
    constexpr std::array kTakes = {"an input and a label", "an input and targets", "only an input"};
    if (loss != graph.objective.loss)
      refuse("with this trainer's loss, a step takes {}",
             kTakes[static_cast<size_t>(graph.objective.loss)]);
  }

  double step(const Tensor& input, int label, std::span<const int32_t> targets) const {
    const Value& wanted = graph.forward[graph.forward.inputs[0]];
    if (input.dtype() != wanted.encoding.dtype || input.shape() != wanted.shape) {
      refuse("the input is {}{}, but a step takes {}{}", name_of(input.dtype()),
             to_string(input.shape()), name_of(wanted.encoding.dtype), to_string(wanted.shape));
    }
    expect_finite_sample(wanted.name, input.dtype(), input.bytes());
    const firmware::LossResult loss = learner->step({&input, 1}, {label, targets, rate, seed});
    return static_cast<double>(loss.total) * graph.objective.unit;
  }
};

Trainer::Trainer(const Model& model, const TrainerOptions& options) {
  expect_no_state_to_train(model);
  const Graph& graph = model.state().graph();
  if (graph.inputs.size() != 1)
    refuse("the model has {} inputs, but a Trainer takes a model with one", graph.inputs.size());
  const training::Selection selection =
      training::planned_or_full(graph, options.plan, options.loss);
  training::TrainingGraph differentiated =
      training::differentiate(graph, selection, {options.loss, options.accumulation});
  auto learner = cpu::host_learner(differentiated, model.state().engine_options());
  implementation_ = std::make_unique<Implementation>(
      Implementation{std::move(differentiated), model.options(), std::move(learner), options.seed});
}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

void Trainer::set_rate(float rate) {
  if (!std::isfinite(rate) || rate < 0) refuse("the rate is {}, but must be 0 or more", rate);
  implementation_->rate = rate;
}

double Trainer::step(const Tensor& input, int label) {
  implementation_->expect_loss(Loss::kCrossEntropy);
  if (label < 0 || label >= implementation_->outputs())
    refuse("the label is {}, but the model has {} classes", label, implementation_->outputs());
  return implementation_->step(input, label, {});
}

double Trainer::step(const Tensor& input, std::span<const float> targets) {
  implementation_->expect_loss(Loss::kMeanSquaredError);
  return implementation_->step(input, 0, training::target_codes(implementation_->graph, targets));
}

double Trainer::step(const Tensor& input) {
  implementation_->expect_loss(Loss::kReconstruct);
  return implementation_->step(input, 0, {});
}

Model Trainer::model() const {
  return trained_model(implementation_->graph, implementation_->learner->state(),
                       implementation_->run_options);
}

std::string Trainer::weights_sha256() const {
  return dunnock::weights_sha256(implementation_->learner->state());
}

}  // namespace dunnock
