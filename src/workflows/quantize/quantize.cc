#include "dunnock/quantize.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/text.h"
#include "dunnock/evaluate.h"
#include "passes/layer_names.h"
#include "workflows/model_state.h"
#include "workflows/quantize/methods.h"
#include "workflows/quantize/score.h"
#include "workflows/quantize/search.h"

namespace dunnock {
namespace {

constexpr const char* kNothingToScore =
    "--max-drop needs --data, with enough samples to hold some out";

/// How much a ranking may cost: the passes, and the samples in each.
struct Effort {
  int trials;
  int64_t samples;
};
constexpr Effort kEffortToReport{16, 4};
constexpr Effort kEffortToChoose{72, 32};
constexpr size_t kLayersReported = 10;

/// Whether the loss is more than int8 usually costs, and more than chance explains.
bool is_notable(const Drop& drop) {
  const double usual = drop.score.accuracy_before ? 1 : 10;
  return points_lost(drop.score) - drop.standard_error > usual ||
         drop.score.signal_to_noise_db < 10;
}

/// Chooses layers on the samples that are fitted to, and scores the result on the others.
class Quantization {
 public:
  Quantization(const Model& model, Split split, const QuantizeOptions& options)
      : model_(model),
        split_(std::move(split)),
        options_(options),
        names_(layer_names(model.state().stepper().graph())),
        method_(method_for(model, to_fit(options.calibration_samples), options)) {}

  Quantized run() {
    const std::optional<std::set<int>> kept = choose_layers();
    Quantized result = method_.result(kept.value_or(std::set<int>()));
    for (const int node : kept.value_or(std::set<int>()))
      result.report.kept_layers.push_back(names_[node]);
    if (!kept)
      result.report.notes.emplace_back("No choice of layers met --max-drop, so none were kept.");
    if (options_.scored_samples > 0) score(result);
    report_ranking(result.report);
    return result;
  }

 private:
  Samples to_fit(int64_t count) const { return split_.fit.choose(count, options_.seed); }

  const std::vector<RankedLayer>& rank(Effort effort) {
    ranking_ = rank_layers(model_, method_.shrinker, to_fit(effort.samples), effort.trials,
                           options_.progress);
    return ranking_;
  }

  std::optional<std::set<int>> choose_layers() {
    if (!options_.max_drop) return std::set<int>();
    return layers_to_keep(
        model_, method_.shrinker, [&] { return rank(kEffortToChoose); },
        to_fit(options_.scored_samples), *options_.max_drop, options_.progress);
  }

  void score(Quantized& result) {
    QuantizeReport& report = result.report;
    if (split_.score.size() == 0) {
      report.notes.emplace_back("Nothing was scored: the data is too small to hold any of it out.");
      return;
    }
    const Samples samples = split_.score.choose(options_.scored_samples, options_.seed);
    const Drop drop =
        Baseline(model_, samples, options_.progress).drop_of(result.model, options_.progress);
    report.score = drop.score;
    report.score->is_held_out = split_.is_held_out;
    if (samples.has_labels() && drop.score.agreement && !drop.score.accuracy_before) {
      report.notes.emplace_back(
          "Accuracy was not measured: the data's classes do not match the model's outputs. "
          "--classes gives their order.");
    }
    const double lost = points_lost(drop.score);
    report.misses_budget = options_.max_drop && !is_within(lost, *options_.max_drop);
    if (report.misses_budget && lost - 2 * drop.standard_error <= *options_.max_drop) {
      report.notes.push_back(fmt::format(
          "The loss on {} is uncertain by {:.1f} points, so the miss may be chance. Layers are "
          "chosen on other samples; a smaller --max-drop keeps more of them.",
          counted(samples.size(), "sample"), drop.standard_error));
    }
    if (ranking_.empty() && (is_notable(drop) || report.misses_budget)) rank(kEffortToReport);
  }

  void report_ranking(QuantizeReport& report) const {
    for (const auto& [node, noise, was_tried_alone] : ranking_) {
      if (!was_tried_alone || report.sensitive_layers.size() == kLayersReported) break;
      report.sensitive_layers.push_back({names_[node],
                                         model_.state().stepper().graph().nodes[node].name,
                                         -10 * std::log10(noise)});
    }
  }

  const Model& model_;
  Split split_;
  const QuantizeOptions& options_;
  std::vector<std::string> names_;
  Method method_;
  std::vector<RankedLayer> ranking_;
};

Quantized quantize_on(const Model& model, const Dataset& data, const QuantizeOptions& options) {
  const Model single = for_one_sample(model);
  const Samples samples = samples_for(single, data, options.preprocessing);
  const Split split = samples.split(options.seed);
  if (options.max_drop && std::min(split.score.size(), options.scored_samples) < 1)
    refuse("{}", kNothingToScore);

  const Model prepared = single.with_preprocessing(samples.preprocessing());
  Quantized result = Quantization(prepared, split, options).run();
  std::vector<std::string>& notes = result.report.notes;
  notes.insert(notes.begin(), samples.notes().begin(), samples.notes().end());
  if (&single.state() != &model.state()) {
    result.model = with_batch_of(model, result.model);
    result.report.bytes_after = std::ssize(result.model.to_onnx());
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

Quantized quantize(const Model& model, const std::optional<Dataset>& data,
                   const QuantizeOptions& options) {
  if (options.calibration_samples < 1)
    refuse("calibration needs at least 1 sample, not {}", options.calibration_samples);
  if (options.max_drop && std::isnan(*options.max_drop)) refuse("--max-drop must be a number");
  if (data) return quantize_on(with_sizes_of(model, *data), *data, options);
  if (options.max_drop) refuse("{}", kNothingToScore);
  return quantize(with_overrides(model, options.preprocessing), options.to);
}

double points_lost(const QuantizeReport& report) {
  if (!report.score) refuse("{}", kNothingToScore);
  return points_lost(*report.score);
}

}  // namespace dunnock
