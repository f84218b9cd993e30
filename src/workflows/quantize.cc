#include "dunnock/quantize.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/text.h"
#include "dunnock/evaluate.h"
#include "passes/traits.h"
#include "workflows/calibrate.h"
#include "workflows/model_state.h"

namespace dunnock {
namespace {

/// With fewer, ranges are often too narrow for other inputs.
constexpr int64_t kFewSamples = 20;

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

/// How far one output of the quantized model is from the original's.
class OutputError {
 public:
  void add(const std::vector<double>& before, const std::vector<double>& after) {
    for (size_t i = 0; i < before.size(); ++i) {
      if (!std::isfinite(before[i])) continue;
      signal_ += before[i] * before[i];
      noise_ += (after[i] - before[i]) * (after[i] - before[i]);
    }
    agreements_ += std::ranges::max_element(before) - before.begin() ==
                   std::ranges::max_element(after) - after.begin();
  }

  double signal_to_noise_db() const {
    return noise_ == 0 ? INFINITY : 10 * std::log10(signal_ / noise_);
  }
  double agreements() const { return agreements_; }

 private:
  double signal_ = 0;
  double noise_ = 0;
  double agreements_ = 0;
};

QuantizeScore score(const Model& before, const Model& after, const Samples& samples,
                    const Progress& progress) {
  const Graph& graph = before.state().graph();
  std::vector<OutputError> errors(graph.outputs.size());
  for (int64_t sample = 0; sample < samples.size(); ++sample) {
    const std::vector<Tensor> inputs = samples.read(sample);
    const std::vector<Tensor> expected = before.run(inputs);
    const std::vector<Tensor> actual = after.run(inputs);
    for (size_t i = 0; i < errors.size(); ++i) {
      const Encoding& encoding = graph[graph.outputs[i]].encoding;
      errors[i].add(reals_of(expected[i], encoding), reals_of(actual[i], encoding));
    }
    if (progress) progress("comparing", sample + 1, samples.size());
  }

  QuantizeScore result{.samples = samples.size(), .signal_to_noise_db = INFINITY};
  for (const OutputError& error : errors)
    result.signal_to_noise_db = std::min(result.signal_to_noise_db, error.signal_to_noise_db());
  if (errors.size() == 1 && is_row_of_scores(before.outputs()[0]) &&
      graph[graph.outputs[0]].size() > 1)
    result.agreement = 100 * errors[0].agreements() / static_cast<double>(samples.size());
  if (can_evaluate(before, samples)) {
    const Evaluation evaluation = evaluate(before, samples, {.progress = progress});
    if (evaluation.better_order.empty()) {
      result.accuracy_before = evaluation.accuracy;
      result.accuracy_after = evaluate(after, samples, {.progress = progress}).accuracy;
    }
  }
  return result;
}

}  // namespace

Quantized quantize(const Model& model, const Dataset& data, const QuantizeOptions& options) {
  if (options.calibration_samples < 1)
    refuse("calibration needs at least 1 sample, not {}", options.calibration_samples);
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
  if (!has_work) report.notes.emplace_back("No layer was float, so none has changed.");
  if (has_work && fitted.size() < kFewSamples) {
    report.notes.push_back(
        fmt::format("Ranges from {} may clip other inputs. A hundred or more are safer.",
                    counted(fitted.size(), "sample")));
  }
  if (options.scored_samples > 0 && split.score.size() == 0) {
    report.notes.emplace_back("Nothing was scored: the data is too small to hold any of it out.");
  } else if (options.scored_samples > 0) {
    report.score =
        score(model.with_preprocessing(samples.preprocessing()), result.model,
              split.score.choose(options.scored_samples, options.seed), options.progress);
    report.score->is_held_out = split.is_held_out;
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
               : "No layer was float, so none has changed.");
  return result;
}

}  // namespace dunnock
