#include "dunnock/quantize.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "dunnock/evaluate.h"
#include "passes/layer_names.h"
#include "passes/quantizer/float16.h"
#include "workflows/calibrate.h"
#include "workflows/model_state.h"
#include "workflows/quantize_int4.h"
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

std::string out_of_range_note(const WeightsOutOfRange& weights) {
  return fmt::format("{} stays float32: {} of its {} too {} for float16. Their largest is {:.3g}.",
                     weights.layer, with_commas(weights.count),
                     counted(weights.total, "weight") + (weights.count == 1 ? " is" : " are"),
                     weights.largest > 1 ? "large" : "small", weights.largest);
}

Quantized with_float16_weights(const Model& model) {
  Graph graph = model.state().graph();
  const size_t value_count = graph.values.size();
  const std::vector<std::string> names = layer_names(graph);
  const std::vector<Unfit> unfit = store_weights_as_float16(graph);
  const bool has_changed = graph.values.size() > value_count;
  Quantized result = with_sizes(model, std::move(graph));

  QuantizeReport& report = result.report;
  report.is_weights_only = has_changed;
  for (const auto& [node, count, total, largest] : unfit) {
    report.out_of_range.push_back({names[node], count, total, largest});
    report.notes.push_back(out_of_range_note(report.out_of_range.back()));
  }
  if (!has_changed && unfit.empty())
    report.notes.emplace_back("No weights were float32, so none have changed.");
  return result;
}

Quantized with_int8_weights(const Model& model) {
  Graph graph = model.state().graph();
  const bool has_work = has_float_layer(graph);
  quantize_weights(graph);
  Quantized result = with_sizes(model, std::move(graph));
  result.report.is_weights_only = has_work;
  result.report.notes.emplace_back(
      has_work ? "Without data only the weights are int8. The model still computes in float, so "
                 "only large dense layers are faster, and what it lost was not measured."
               : kNothingToDo);
  return result;
}

/// `fitted` may be null.
Quantized with_int4_weights(const Model& model, const Samples* fitted, const Progress& progress) {
  const Graph& graph = model.state().graph();
  const Int4Weights weights(graph, fitted, model.state().engine_options(), progress);
  Quantized result = with_sizes(model, weights.graph());
  result.report.is_weights_only = has_float_layer(graph);
  if (fitted != nullptr && !weights.candidates().empty())
    result.report.calibration_samples = fitted->size();
  result.report.notes = {has_float_layer(graph) ? weights.note() : kNothingToDo};
  return result;
}

Quantized with_int8_activations(const Model& model, const Samples& fitted,
                                const Progress& progress) {
  Graph graph = model.state().graph();
  const bool has_work = has_float_layer(graph);
  if (has_work)
    quantize_activations(graph, calibrate(graph, fitted, model.state().engine_options(), progress));
  Quantized result = with_sizes(model, std::move(graph));

  QuantizeReport& report = result.report;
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
  return result;
}

}  // namespace

Precision precision_named(std::string_view name) {
  const std::string lower = lower_case(name);
  if (lower == "int8") return Precision::kInt8;
  if (lower == "fp16" || lower == "float16") return Precision::kFloat16;
  if (lower == "int4") return Precision::kInt4;
  refuse("'{}' is not supported; int8, fp16 and int4 are", name);
}

std::string_view name_of(Precision precision) {
  return precision == Precision::kInt8 ? "int8" : precision == Precision::kInt4 ? "int4" : "fp16";
}

Quantized quantize(const Model& model, const Dataset& data, const QuantizeOptions& options) {
  if (options.calibration_samples < 1)
    refuse("calibration needs at least 1 sample, not {}", options.calibration_samples);
  const Model single = for_one_sample(model);
  const Samples samples = samples_for(single, data, options.preprocessing);
  const Split split = samples.split(options.seed);
  const Model prepared = single.with_preprocessing(samples.preprocessing());
  const Samples fitted = split.fit.choose(options.calibration_samples, options.seed);
  Quantized result = options.to == Precision::kFloat16 ? with_float16_weights(prepared)
                     : options.to == Precision::kInt4
                         ? with_int4_weights(prepared, &fitted, options.progress)
                         : with_int8_activations(prepared, fitted, options.progress);
  std::vector<std::string>& notes = result.report.notes;
  notes.insert(notes.begin(), samples.notes().begin(), samples.notes().end());
  if (options.scored_samples > 0) add_score(result, single, split, options);
  if (&single.state() != &model.state()) {
    Graph fixed = with_batch(result.model.state().graph(), model.inputs()[0].shape[0]);
    fixed.has_free_batch = false;
    result.model = model_of(std::move(fixed), model.options());
    result.report.bytes_after = std::ssize(result.model.to_onnx());
  }
  return result;
}

Quantized quantize(const Model& model, Precision to) {
  if (to == Precision::kInt4) return with_int4_weights(model, nullptr, {});
  return to == Precision::kFloat16 ? with_float16_weights(model) : with_int8_weights(model);
}

double points_lost(const QuantizeReport& report) {
  const std::optional<QuantizeScore>& score = report.score;
  if (score && score->accuracy_before && score->accuracy_after)
    return *score->accuracy_before - *score->accuracy_after;
  if (score && score->agreement) return 100 - *score->agreement;
  refuse("--max-drop needs a classifier, and --data with samples to hold out");
}

}  // namespace dunnock
