// Plans and checkpoints, for the small classifier of tests/learning.
#include <cstring>

#include "core/error.h"
#include "core/files.h"
#include "dunnock/trainable.h"
#include "dunnock/trainer.h"
#include "mcu/training/checkpoint.h"
#include "mcu/training/plan.h"
#include "passes/training/classifier.h"
#include "passes/training/selection.h"
#include "tests/fuzz/harness.h"
#include "tests/support/shared.h"
#include "workflows/model_state.h"

namespace dunnock::fuzz {
namespace {

using firmware::CheckpointHeader;

const Model& classifier() {
  static const Model model = Model::load(testing::source_path() / "tests/learning/sample.onnx");
  return model;
}

void feed_plan(std::string_view bytes) {
  const TrainingPlan plan = TrainingPlan::from_json(std::string(bytes));
  ensure(TrainingPlan::from_json(plan.to_json()) == plan, "a plan is saved as it is");
  Random random = random_from(bytes);
  const auto accumulation = static_cast<int>(random.integer(1, 2));
  const Graph& graph = classifier().state().graph();
  const training::Selection selection = training::selection_of(graph, plan);
  if (random.chance(0.1)) {
    mcu::plan_training(
        training::differentiate(graph, selection, {Loss::kCrossEntropy, accumulation}), {});
    return;
  }
  Trainer trainer(classifier(), {.plan = plan, .accumulation = accumulation});
  trainer.step(some_inputs(classifier(), random)[0], 0);
}

Files sound_plans() {
  return {"{}", R"({"biases_from": "Conv3", "weights": null})",
          R"({"biases_from": "Conv8", "weights": {"Conv12": 0.25, "Gemm28": 1}})",
          "\xef\xbb\xbf{\r\n\t\"weights\": {\"conv1\": 5e-1, \"Conv\\u0038\": 0.125}}"};
}

/// Of the members that firmware::Checkpoints::load() uses.
struct ReadOnlyFlash {
  std::string_view* context;
  uint32_t bytes = context->size();
  uint32_t erase_bytes = 16;
  int (*read)(std::string_view*, uint32_t, void*,
              uint32_t) = [](std::string_view* cells, uint32_t offset, void* data, uint32_t count) {
    ensure(uint64_t{offset} + count <= cells->size(), "the device reads within its flash");
    cells->copy(static_cast<char*>(data), count, offset);
    return 0;
  };
};

std::string saved_by_a_device() {
  return read_file(testing::source_path() / "tests/learning/sample.checkpoint");
}

void load_on_the_device(std::string_view bytes) {
  static const CheckpointHeader own = mcu::find_checkpoints(saved_by_a_device())[0].header;
  std::vector<uint8_t> state(own.state_bytes);
  int32_t classes = 0;
  const ReadOnlyFlash flash{&bytes};
  firmware::Checkpoints(flash, own, 2, 10).load(state.data(), classes);
}

void feed_checkpoint(std::string_view bytes) {
  load_on_the_device(bytes);
  const Model learned = merge_checkpoint(classifier(), as_file("flash.bin", bytes)).model;
  Random random = random_from(bytes);
  learned.run(some_inputs(learned, random));
  learned.to_onnx();
}

/// Gives the checkpoint at the start of the bytes the checksum that it should have.
std::string sealed(std::string bytes) {
  CheckpointHeader header{};
  bytes.copy(reinterpret_cast<char*>(&header), sizeof header);
  if (header.total_bytes() > bytes.size()) return bytes;
  const size_t end = header.total_bytes() - 4;
  const uint32_t crc =
      firmware::continue_crc(0, reinterpret_cast<const uint8_t*>(bytes.data()), end);
  std::memcpy(&bytes[end], &crc, sizeof crc);
  return bytes;
}

std::string untrained_checkpoint(const TrainingPlan& plan, int32_t accumulation, int32_t spare) {
  const Graph& original = classifier().state().graph();
  const Graph graph = training::with_class_count(original, training::class_count(original) + spare);
  const training::Selection selection = training::selection_of(graph, plan);
  const std::array<int32_t, 3> head = {0, accumulation, spare};
  const std::string recipe = std::string(as_chars(std::as_bytes(std::span(head)))) + plan.to_json();
  CheckpointHeader header = mcu::checkpoint_header(
      training::differentiate(graph, selection, {Loss::kCrossEntropy, accumulation}), recipe);
  header.classes = training::class_count(graph) - spare / 2;
  return sealed(std::string(as_chars(std::as_bytes(std::span(&header, 1)))) + recipe +
                std::string(header.state_bytes + 4, '\0'));
}

Files sound_checkpoints() {
  Files files = {saved_by_a_device()};
  for (const std::string& plan : sound_plans()) {
    const auto count = static_cast<int32_t>(files.size());
    files.push_back(untrained_checkpoint(TrainingPlan::from_json(plan), count, count - 1));
  }
  files.push_back(files[0] + std::string(1000, '\xff') + files[2]);
  return files;
}

std::string with_sealed_damage(std::string_view bytes, Random& random) {
  return sealed(with_damage(bytes, random));
}

}  // namespace

const Harness kPlans = {"plans", feed_plan, sound_plans, with_other_number};
const Harness kCheckpoints = {"checkpoints", feed_checkpoint, sound_checkpoints,
                              with_sealed_damage};

}  // namespace dunnock::fuzz
