#include "mcu/training/device_learner.h"

#include <algorithm>

#include "core/files.h"
#include "graph/reference.h"
#include "mcu/emulator/harness.h"
#include "mcu/training/interface.h"
#include "mcu/training/plan.h"

namespace dunnock::mcu {
namespace {

std::vector<SourceFile> sources_with_trainer(const training::TrainingGraph& graph,
                                             const Firmware& firmware) {
  return with_harness(print_firmware(firmware, with_learning({.name = "model"}, graph, firmware)),
                      "board_trainer.cpp");
}

}  // namespace

DeviceLearner::DeviceLearner(training::TrainingGraph graph, const Target& target,
                             const DeviceOptions& options)
    : graph_(std::move(graph)),
      firmware_(plan_training(graph_, target)),
      program_(board_for(target.name), sources_with_trainer(graph_, firmware_),
               harness_options(options)),
      state_(graph_.layout) {}

void DeviceLearner::put_sample(const Sample& sample, std::string& message) const {
  const training::Lesson& lesson = sample.lesson;
  put(message, board::Lesson{lesson.label, lesson.rate, lesson.seed});
  if (graph_.objective.loss == Loss::kMeanSquaredError)
    message += as_chars(std::as_bytes(lesson.targets));

  // The host computes the edges that the firmware leaves out.
  const Graph& forward = graph_.forward;
  const Uses uses(forward);
  for (size_t i = 0; i < forward.inputs.size(); ++i) {
    Tensor input = sample.inputs[i];
    for (ValueId id = forward.inputs[i]; id != firmware_.graph.inputs[i];) {
      const Node& edge = forward.nodes[uses.sole_reader(id)];
      input = evaluate(forward, edge, std::vector<const Tensor*>{&input});
      id = edge.output;
    }
    put<uint32_t>(message, input.bytes().size());
    message += as_chars(input.bytes());
  }
}

std::vector<uint64_t> DeviceLearner::steps(std::span<const Sample> samples) {
  std::string question(as_chars(state_.bytes()));
  for (const Sample& sample : samples) put_sample(sample, question);
  const std::string sent = program_.run(question);
  std::string_view message = sent;

  std::vector<uint64_t> losses;
  while (losses.size() < samples.size()) {
    const auto call = take<board::Call>(message);
    losses.push_back(take<uint64_t>(message));
    measured_.instructions =
        std::max(measured_.instructions, instructions_in(program_.board(), call));
    measured_.stack_bytes = std::max<int64_t>(measured_.stack_bytes, call.stack_bytes);
  }
  const board::Report report = take_report(message);
  measured_.flash_bytes = report.flash_bytes;
  measured_.static_bytes = report.static_bytes;
  ensure(measured_.ram_bytes() <= firmware_.ram_bytes(), "a step stays within the stated RAM");
  std::ranges::copy(as_bytes(take_bytes(message, state_.bytes().size())), state_.bytes().begin());
  return losses;
}

firmware::LossResult DeviceLearner::step(std::span<const Tensor> inputs,
                                         const training::Lesson& lesson) {
  const Sample sample{inputs, lesson};
  return {.total = steps({&sample, 1})[0]};
}

}  // namespace dunnock::mcu
