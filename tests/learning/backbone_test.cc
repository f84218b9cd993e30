// The figures of docs/training-on-device.md.

#include "core/random.h"
#include "cpu/training/host_learner.h"
#include "formats/read_model.h"
#include "mcu/training/plan.h"
#include "passes/pipeline.h"
#include "passes/training/classifier.h"
#include "passes/training/selection.h"
#include "tests/learning/agreement.h"
#include "tests/support/random_cases.h"
#include "tests/support/shared.h"

namespace dunnock::testing {
namespace {

training::TrainingGraph mcunet_with_plan_49() {
  const Graph graph = training::with_new_classifier(
      normalize(read_model(shared_path("models/backbones/mcunet-5fps.int8.onnx"))), 10);
  const TrainingPlan plan{
      "block7.depthwise",
      {{"block8.expand", 0.25}, {"block9.expand", 0.5}, {"block10.expand", 0.5}}};
  return training::differentiate(graph, training::selection_of(graph, plan));
}

/// A new classifier is all zeros, so a gradient passes it only from the second step on.
mcu::DeviceRun measure(const Target& target) {
  const training::TrainingGraph graph = mcunet_with_plan_49();
  Tensor image(DType::kFloat32, graph.forward[graph.forward.inputs[0]].shape);
  Random random(0);
  for (int64_t i = 0; i < image.size(); ++i)
    image.set(i, static_cast<double>(i % 128 - 64 + random.integer(-20, 20)) / 128);
  std::vector<mcu::DeviceLearner::Sample> samples(seed_count(4));
  for (int step = 0; step < std::ssize(samples); ++step)
    samples[step] = {{&image, 1}, {.label = step % 10, .rate = 1e-3F}};

  mcu::DeviceLearner device(graph, target);
  EXPECT_TRUE(learn_alike(device, *cpu::host_learner(graph, {}), samples));
  EXPECT_LE(device.firmware().ram_bytes(), target.ram_bytes.value());
  return device.measured();
}

TEST(McuNetLearning, TakesHalfOfTinyEnginesInstructionsInHalfOfItsRam) {
  SKIP_WITHOUT_SHARED();
  const mcu::DeviceRun run = measure({"cortex-m7", 117'000});
  EXPECT_LE(run.instructions, 51'900'000);
  EXPECT_LE(run.flash_bytes, 650'248);
}

TEST(McuNetLearning, FitsIn64Kilobytes) {
  SKIP_WITHOUT_SHARED();
  EXPECT_LE(measure({"cortex-m7", 64 * 1024, true}).instructions, 69'000'000);
}

}  // namespace
}  // namespace dunnock::testing
