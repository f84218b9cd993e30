// ONNX and TFLite files: read, compiled and run, and then put through one of the workflows.
#include <algorithm>

#include "core/error.h"
#include "dunnock/inspect.h"
#include "dunnock/quantize.h"
#include "dunnock/trainer.h"
#include "formats/read_model.h"
#include "formats/write_onnx.h"
#include "graph/limits.h"
#include "graph/reference.h"
#include "mcu/print/print.h"
#include "passes/pipeline.h"
#include "tests/fuzz/harness.h"
#include "tests/support/random_cases.h"
#include "workflows/firmware/exporting.h"
#include "workflows/model_state.h"
#include "workflows/sized_models.h"

namespace dunnock::fuzz {
namespace {

/// A larger model is only read. It would take a second, and show no more than a small one.
constexpr int64_t kMostStepsToRun = 300'000;

bool is_small(const Graph& graph) {
  const auto is_large = [](const Value& value) { return value.size() > kMostStepsToRun; };
  return step_count(graph) <= kMostStepsToRun && std::ranges::none_of(graph.values, is_large);
}

void compare_with_reference(const Model& model, Random& random) {
  const Graph& graph = model.state().graph();
  const std::vector<Tensor> inputs = some_inputs(model, random);
  const std::vector<Tensor> outputs = model.run(inputs);
  const std::vector<Tensor> expected = run_reference(graph, inputs);
  const auto is_quantized = [&](const Node& node) { return graph[node.output].is_quantized(); };
  if (std::ranges::all_of(graph.nodes, is_quantized))
    ensure(outputs == expected, "the host gives the reference's bytes");
}

void save_and_load(const Model& model, Random&) {
  const std::string saved = model.to_onnx();
  try {
    Model::from_bytes(saved);
  } catch (const Error& error) {
    ensure(false, fmt::format("a saved model loads, but {}", error.what()).c_str());
  }
}

void run_a_batch(const Model& model, Random& random) {
  std::vector<Tensor> inputs;
  for (const TensorInfo& input : model.inputs()) {
    Shape shape = input.shape;
    if (!shape.empty()) shape[0] *= 2;
    inputs.emplace_back(input.dtype, shape);
  }
  model.with_options({.threads = static_cast<int>(random.integer(1, 2))}).run(inputs);
}

void quantize_and_run(const Model& model, Random& random) {
  std::map<std::string, Tensor> samples;
  const std::vector<Tensor> inputs = some_inputs(model, random);
  for (size_t i = 0; i < inputs.size(); ++i) samples[model.inputs()[i].name] = inputs[i];
  const Model small = random.chance(0.5)
                          ? quantize(model, Dataset::from_tensors(std::move(samples))).model
                          : quantize(model, static_cast<Precision>(random.integer(0, 1))).model;
  small.run(inputs);
}

void write_firmware(const Model& model, Random& random) {
  const std::vector<std::string_view> names = target_names();
  const Target target{std::string(names[random.integer(0, std::ssize(names) - 1)])};
  mcu::print_firmware(mcu::plan_firmware(model.state().optimized(), target), about(model, "model"));
}

void take_a_step(const Model& model, Random& random) {
  Trainer trainer(model);
  trainer.step(some_inputs(model, random)[0], 0);
  trainer.model();
}

/// With one small number for all the sizes that the file leaves free.
OpenedModel opened_with_sizes(std::string_view bytes, Random& random) {
  OpenedModel opened = open_model_bytes(bytes);
  if (opened.graph) return opened;
  const int64_t size = random.integer(1, 12);
  std::vector<Shape> shapes;
  for (const Declaration& input : opened.source->inputs)
    std::ranges::replace(shapes.emplace_back(opened.source->shape_at(input, 1)), -1, size);
  return {import_source(opened.source->with_shapes(shapes, false)).graph};
}

void feed_model(std::string_view bytes) {
  Random random = random_from(bytes);
  OpenedModel opened = opened_with_sizes(bytes, random);
  if (!opened.graph || !is_small(*opened.graph)) return;
  const std::vector<Isa> isas = available_isas();
  const Model model =
      model_of_opened(std::move(opened), {.isa = isas[random.integer(0, std::ssize(isas) - 1)]}, 0);
  inspect(model);
  compare_with_reference(model, random);

  constexpr std::array kWorkflows = {save_and_load, run_a_batch, quantize_and_run, write_firmware,
                                     take_a_step};
  try {
    kWorkflows[random.integer(0, kWorkflows.size() - 1)](model, random);
  } catch (const Error&) {
    // A sound model need not suit every workflow.
  }
}

Files saved_random_graphs() {
  Files files = kept_files("seeds", "onnx");
  const auto save = [&](const testing::Case& test) {
    files.push_back(write_onnx(to_channels_first(normalize(test.graph))));
  };
  for (const bool quantized : {true, false}) {
    const testing::CaseOptions tiny{.quantized = quantized, .max_size = 5, .max_elements = 60};
    for (const std::string_view family : testing::kOperatorFamilies)
      save(testing::random_operator(family, quantized ? 0 : 1, tiny));
  }
  for (const std::string_view family : testing::kSelectionFamilies)
    save(testing::random_selection(family, 0));
  return files;
}

}  // namespace

const Harness kOnnx = {"onnx", feed_model, saved_random_graphs, with_other_field};
const Harness kTflite = {"tflite", feed_model, [] { return kept_files("seeds", "tflite"); },
                         with_damage};

}  // namespace dunnock::fuzz
