#include "dunnock/quantize.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "dunnock/evaluate.h"
#include "workflows/calibrate.h"
#include "workflows/model_state.h"
#include "workflows/quantize_score.h"

namespace dunnock {
namespace {

/// With fewer, ranges are often too narrow for other inputs.
constexpr int64_t kFewSamples = 20;
constexpr const char* kNothingToDo = "No layer was float, so none has changed.";

/// A file that is smaller than its weights keeps them in another file.
int64_t stored_bytes(const Model& model) {
  int64_t weight_bytes = 0;
  for (const LayerInfo& layer : layers_of(model.state().graph())) {
    if (layer.macs > 0) weight_bytes += layer.weight_bytes;
  }
  const int64_t file_bytes = model.state().file_bytes();
  return file_bytes > 0 && file_bytes >= weight_bytes ? file_bytes : std::ssize(model.to_onnx());
}

Quantized with_sizes(const Model& original, Graph graph) {
  Quantized result{model_of(std::move(graph), original.options())};
  result.report.bytes_before = stored_bytes(original);
  result.report.bytes_after = std::ssize(result.model.to_onnx());
  return result;
}

bool has_float_layer(const Graph& graph) {
  return std::ranges::any_of(layers_of(graph), &LayerInfo::is_float);
}

void add_score(Quantized& result, const Model& original, const Split& split,
               const QuantizeOptions& options) {
  QuantizeReport& report = result.report;
  if (split.score.size() == 0) {
    report.notes.emplace_back("Nothing was scored: the data is too small to hold any of it out.");
    return;
  }
  const Samples samples = split.score.choose(options.scored_samples, options.seed);
  QuantizeScore& score =
      report.score.emplace(quantize_score(original, result.model, samples, options.progress));
  score.is_held_out = split.is_held_out;
  if (samples.has_labels() && score.agreement && !score.accuracy_before) {
    report.notes.emplace_back(
        "Accuracy was not measured: the data's classes do not match the model's outputs. "
        "--classes gives their order.");
  }
}

}  // namespace

Quantized quantize(const Model& original, const Dataset& data, const QuantizeOptions& options) {
  if (options.calibration_samples < 1)
    refuse("calibration needs at least 1 sample, not {}", options.calibration_samples);
  const Model model = for_one_sample(original);
  const Samples samples = samples_for(model, data, options.preprocessing);
  const Split split = samples.split(options.seed);
  const Samples fitted = split.fit.choose(options.calibration_samples, options.seed);

  Graph graph = model.state().graph();
  samples.preprocessing().store_in(graph.metadata);
  const bool has_work = has_float_layer(graph);
  if (has_work) {
    quantize_activations(
        graph, calibrate(graph, fitted, model.state().engine_options(), options.progress));
  }
  Quantized result = with_sizes(model, std::move(graph));

  QuantizeReport& report = result.report;
  report.notes = samples.notes();
  report.calibration_samples = has_work ? fitted.size() : 0;
  for (const LayerInfo& layer : layers_of(result.model.state().graph())) {
    if (layer.is_float) report.float_layers.push_back(layer.name);
  }
  if (!has_work) report.notes.emplace_back(kNothingToDo);
  if (has_work && fitted.size() < kFewSamples) {
    report.notes.push_back(
        fmt::format("Ranges from {} may clip other inputs. A hundred or more are safer.",
                    counted(fitted.size(), "sample")));
  }
  if (options.scored_samples > 0) add_score(result, model, split, options);
  if (&model.state() != &original.state()) {
    Graph fixed = with_batch(result.model.state().graph(), original.inputs()[0].shape[0]);
    fixed.has_free_batch = false;
    result.model = model_of(std::move(fixed), model.options());
    report.bytes_after = std::ssize(result.model.to_onnx());
  }
  return result;
}

Quantized quantize(const Model& model) {
  Graph graph = model.state().graph();
  const bool has_work = has_float_layer(graph);
  quantize_weights(graph);
  Quantized result = with_sizes(model, std::move(graph));
  result.report.is_weights_only = has_work;
  result.report.notes.emplace_back(
      has_work ? "Without data only the weights are int8. The model still computes in float, so it "
                 "is no faster, and what it lost was not measured."
               : kNothingToDo);
  return result;
}

}  // namespace dunnock
