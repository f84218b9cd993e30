#include "workflows/quantize/methods.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "core/text.h"
#include "passes/layer_names.h"
#include "passes/quantizer/choices.h"
#include "passes/quantizer/float16.h"
#include "passes/quantizer/quantizer.h"
#include "workflows/model_state.h"
#include "workflows/quantize/int4.h"
#include "workflows/quantize/int8.h"

namespace dunnock {
namespace {

/// With fewer, ranges are often too narrow for other inputs.
constexpr int64_t kFewSamples = 20;
constexpr const char* kNothingToDo = "No layer was float, so none has changed.";

/// A file that is smaller than its weights keeps them in another file.
int64_t stored_bytes(const Model& model) {
  int64_t weight_bytes = 0;
  for (const LayerInfo& layer : layers_of(model.state().stepper().graph())) {
    if (layer.macs > 0) weight_bytes += layer.weight_bytes;
  }
  const int64_t file_bytes = model.state().file_bytes();
  return file_bytes > 0 && file_bytes >= weight_bytes ? file_bytes : std::ssize(model.to_onnx());
}

Quantized with_byte_counts(const Model& original, Graph graph) {
  Quantized result{model_of(std::move(graph), original.options())};
  result.report.bytes_before = stored_bytes(original);
  result.report.bytes_after = std::ssize(result.model.to_onnx());
  return result;
}

bool has_float_layer(const Graph& graph) {
  return std::ranges::any_of(layers_of(graph), &LayerInfo::is_float);
}

std::string out_of_range_note(const WeightsOutOfRange& weights) {
  return fmt::format("{} stays float32: {} of its {} too {} for float16. Their largest is {:.3g}.",
                     weights.layer, with_commas(weights.count),
                     counted(weights.total, "weight") + (weights.count == 1 ? " is" : " are"),
                     weights.largest > 1 ? "large" : "small", weights.largest);
}

Quantized with_float16_weights(const Model& model, const std::set<int>& kept = {}) {
  Graph graph = model.state().stepper().graph();
  const size_t value_count = graph.values.size();
  const std::vector<std::string> names = layer_names(graph);
  const std::vector<Unfit> unfit = store_weights_as_float16(graph, kept);
  const bool has_changed = graph.values.size() > value_count;
  Quantized result = with_byte_counts(model, std::move(graph));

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
  Graph graph = model.state().stepper().graph();
  const bool has_work = has_float_layer(graph);
  quantize_weights(graph);
  Quantized result = with_byte_counts(model, std::move(graph));
  result.report.is_weights_only = has_work;
  result.report.notes.emplace_back(
      has_work ? "Without data only the weights are int8. The model still computes in float, so "
                 "only large dense layers are faster, and what it lost was not measured."
               : kNothingToDo);
  return result;
}

Method float16_method(const Model& model) {
  const auto graph = [=](const std::set<int>& kept) {
    Graph halved = model.state().stepper().graph();
    store_weights_as_float16(halved, kept);
    return halved;
  };
  return {{float_layer_nodes(model.state().stepper().graph()), graph},
          [=](const std::set<int>& kept) { return with_float16_weights(model, kept); }};
}

Method int8_method(const Model& model, const Samples& fitted, const Progress& progress) {
  const Graph& graph = model.state().stepper().graph();
  if (!has_float_layer(graph)) return {{}, [=](auto&) { return with_int8_weights(model); }};
  const Shrinker shrinker = int8_shrinker(graph, fitted, model.state().engine_options(), progress);
  const auto result = [=](const std::set<int>& kept) {
    Quantized small = with_byte_counts(model, shrinker.graph(kept));
    QuantizeReport& report = small.report;
    report.calibration_samples = fitted.size();
    for (const LayerInfo& layer : layers_of(small.model.state().graph())) {
      if (layer.is_float) report.float_layers.push_back(layer.name);
    }
    if (fitted.size() < kFewSamples) {
      report.notes.push_back(
          fmt::format("Ranges from {} may clip other inputs. A hundred or more are safer.",
                      counted(fitted.size(), "sample")));
    }
    return small;
  };
  return {shrinker, result};
}

/// `fitted` may be null.
Method int4_method(const Model& model, const Samples* fitted, const Progress& progress) {
  const auto weights = std::make_shared<const Int4Weights>(
      model.state().stepper().graph(), fitted, model.state().engine_options(), progress);
  const bool has_work = has_float_layer(model.state().stepper().graph());
  const int64_t samples = fitted != nullptr && !weights->candidates().empty() ? fitted->size() : 0;
  const auto graph = [=](const std::set<int>& kept) { return weights->graph(kept); };
  const auto result = [=](const std::set<int>& kept) {
    Quantized small = with_byte_counts(model, graph(kept));
    small.report.is_weights_only = has_work;
    small.report.calibration_samples = samples;
    small.report.notes = {has_work ? weights->note() : kNothingToDo};
    return small;
  };
  return {{.layers = weights->candidates(), .graph = graph, .shrinks_kept_layers = true}, result};
}

}  // namespace

Method method_for(const Model& model, const Samples& fitted, const QuantizeOptions& options) {
  if (options.to == Precision::kFloat16) return float16_method(model);
  if (options.to == Precision::kInt4) return int4_method(model, &fitted, options.progress);
  return int8_method(model, fitted, options.progress);
}

Quantized quantize(const Model& model, Precision to) {
  if (to == Precision::kInt4) return int4_method(model, nullptr, {}).result({});
  return to == Precision::kFloat16 ? with_float16_weights(model) : with_int8_weights(model);
}

}  // namespace dunnock
