// Seeded networks through all that a user does: import, quantize, save, load, verify, train and
// export. At each stage the host, the reference and the emulated board have to agree.

#include "core/folders.h"
#include "cpu/training/host_learner.h"
#include "dunnock/firmware.h"
#include "dunnock/quantize.h"
#include "dunnock/verify.h"
#include "formats/write_onnx.h"
#include "graph/print.h"
#include "graph/reference.h"
#include "mcu/training/plan.h"
#include "passes/pipeline.h"
#include "passes/training/selection.h"
#include "tests/learning/agreement.h"
#include "tests/support/training_cases.h"
#include "workflows/firmware/device_backend.h"
#include "workflows/model_state.h"
#include "workflows/train/results.h"

namespace dunnock::testing {
namespace {

class EndToEnd : public ::testing::TestWithParam<uint64_t> {
 protected:
  /// One in four is quantized already, with the scales and biases that a quantizer would avoid.
  Model imported() {
    const Case test = random_network(seed_, {.quantized = seed_ % 16 >= 12,
                                             .max_batch = 1,
                                             .max_size = 12,
                                             .max_elements = 600,
                                             .only_classifies = true});
    inputs_ = test.inputs;
    Model model = Model::from_bytes(write_onnx(to_channels_first(normalize(test.graph))));
    EXPECT_TRUE(agree(run_reference(test.graph, inputs_), model.run(inputs_)));
    return model;
  }

  Model quantized(const Model& model) const {
    const Graph& graph = model.state().graph();
    const Tensor reals = dequantized(inputs_[0], graph[graph.inputs[0]].encoding);
    return quantize(model, Dataset::from_tensors(reals), {.scored_samples = 0}).model;
  }

  Model saved_and_loaded(const Model& model) const {
    model.save(folder_.path() / "model.onnx");
    Model loaded = Model::load(folder_.path() / "model.onnx");
    const std::vector<Tensor> expected = run_reference(model.state().graph(), inputs_);
    EXPECT_TRUE(agree(expected, model.run(inputs_)));
    EXPECT_TRUE(agree(expected, loaded.run(inputs_)));
    return loaded;
  }

  /// Every layer from the first one whose gradient firmware can compute.
  training::TrainingGraph deepest_training(const Graph& graph) const {
    const std::vector<int> layers = training::trainable_layers(graph, Loss::kCrossEntropy);
    training::Selection selection = training::full_selection(graph, Loss::kCrossEntropy);
    for (size_t first = 0;; selection.weights.erase(layers[first++])) {
      selection.biases_from = layers[first];
      training::TrainingGraph differentiated = training::differentiate(graph, selection);
      try {
        mcu::plan_training(differentiated, target_);
        RecordProperty("frozen_layers", static_cast<int>(first));
        return differentiated;
      } catch (const Error& error) {
        const std::string_view reason = error.what();
        if (first + 1 == layers.size() || !reason.starts_with("firmware cannot train")) throw;
      }
    }
  }

  Model trained(const Model& model) const {
    const TrainingCase test{deepest_training(model.state().graph()), inputs_, {0, 0}, 0.05F};
    const auto on_host = [&] {
      return cpu::host_learner(test.graph, model.state().engine_options());
    };
    EXPECT_TRUE(learner_agrees(test, *on_host(), 2));
    mcu::DeviceLearner device(test.graph, target_, device_options_);
    const mcu::DeviceLearner::Sample samples[] = {
        {inputs_, test.lesson(0)}, {inputs_, test.lesson(1)}, {inputs_, test.lesson(2)}};
    EXPECT_TRUE(learn_alike(device, *on_host(), samples));
    return trained_model(test.graph, device.state(), {});
  }

  void expect_export_agrees(const Model& model) const {
    Target target = target_;
    if (seed_ % 3 == 0) target.ram_bytes = inspect_firmware(model, target).least_ram_bytes;
    const Export exported = export_firmware(model, target, folder_.path() / "firmware");
    const DeviceProgram program(model.state().optimized(), target, device_options_);
    EXPECT_EQ(program.firmware().ram_bytes(), exported.report.ram_bytes());
    EXPECT_TRUE(agree(model.run(inputs_), program.run(inputs_)));
  }

  const uint64_t seed_ = GetParam();
  const Target target_{std::string(target_names()[seed_ % 4])};
  /// The compiler takes most of the time.
  const mcu::DeviceOptions device_options_{.program = {.flags = {seed_ % 7 == 6 ? "-O2" : "-Og"}}};
  const TemporaryFolder folder_;
  std::vector<Tensor> inputs_;
};

TEST_P(EndToEnd, HostReferenceAndBoardAgree) {
  const Model model = saved_and_loaded(quantized(imported()));
  SCOPED_TRACE(to_string(model.state().graph()));
  const VerifyReport report = verify(model, {.samples = 1, .seed = seed_});
  EXPECT_EQ(report.mismatches, 0) << describe_mismatch(report);
  expect_export_agrees(saved_and_loaded(trained(model)));
}

INSTANTIATE_TEST_SUITE_P(Seed, EndToEnd, ::testing::Range<uint64_t>(0, seed_count(4)));

}  // namespace
}  // namespace dunnock::testing
