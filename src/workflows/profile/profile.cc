#include "dunnock/profile.h"

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/text.h"
#include "dunnock/bench.h"
#include "dunnock/evaluate.h"
#include "dunnock/firmware.h"
#include "workflows/model_state.h"
#include "workflows/narrow_weights.h"
#include "workflows/profile/output_errors.h"
#include "workflows/verify/real_results.h"

namespace dunnock {
namespace {

constexpr double kProfileSeconds = 0.25;

using LayersByName = std::map<std::string, LayerProfile*>;

/// The layers of one kernel call.
void add_step(const std::vector<std::string>& names, double time, int64_t ram_bytes,
              LayersByName& layers) {
  std::vector<LayerProfile*> known;
  int64_t macs = 0;
  for (const std::string& name : names) {
    if (layers.contains(name)) macs += known.emplace_back(layers[name])->info.macs;
  }
  for (LayerProfile* layer : known) {
    const double share = macs > 0
                             ? static_cast<double>(layer->info.macs) / static_cast<double>(macs)
                             : 1 / static_cast<double>(known.size());
    layer->time = layer->time.value_or(0) + time * share;
    layer->ram_bytes = std::max(layer->ram_bytes.value_or(0), ram_bytes);
  }
}

void measure_host(const Model& model, LayersByName& layers, Profile& result) {
  const BenchReport report = bench(model, {.seconds = kProfileSeconds, .times_steps = true});
  const std::vector<cpu::StepInfo> steps = model.state().engine().steps();
  // A step that only rearranges counts for the layer after it, or else for the last.
  const std::vector<std::string>* names = nullptr;
  for (const StepTime& step : report.steps) names = step.layers.empty() ? names : &step.layers;
  for (int64_t i = std::ssize(steps) - 1; i >= 0 && names != nullptr; --i) {
    if (!report.steps[i].layers.empty()) names = &report.steps[i].layers;
    add_step(*names, report.steps[i].median_us, steps[i].live_bytes, layers);
  }
  result.machine = name_of(report.isa);
  result.time = report.median_us;
  result.ram_bytes = model.state().engine().arena_bytes();
  result.time_note = fmt::format(
      "The median on this machine, with {} on {}. Layers that run as one kernel share its time by "
      "their MACs.",
      result.machine, counted(report.threads, "thread"));
}

void measure_device(const Model& model, const Target& target, LayersByName& layers,
                    Profile& result) {
  FirmwareReport report = inspect_firmware(model, target);
  try {
    report = bench_firmware(model, target);
    result.time = static_cast<double>(report.instructions);
    result.time_note =
        fmt::format("Instructions of the {} firmware, counted in the emulator.", target.name);
  } catch (const Error& error) {
    // The plan still gives the RAM, with no toolchain or for a board that cannot hold the model.
    result.time_note = fmt::format("The firmware could not be run: {}", error.what());
  }
  for (const FirmwareLayer& layer : report.layers)
    add_step({layer.name}, static_cast<double>(layer.instructions), layer.ram_bytes, layers);
  for (LayerProfile& layer : result.layers) {
    if (!result.time) layer.time.reset();
  }
  result.machine = target.name;
  result.ram_bytes = report.ram_bytes();
  result.flash_bytes = report.flash_bytes;
}

bool has_codes(const Graph& graph) {
  return std::ranges::any_of(graph.nodes,
                             [&](const Node& node) { return graph[node.output].is_quantized(); });
}

std::string how_to_get_errors(const Graph& graph) {
  if (has_codes(graph)) {
    return "Add `--data SET` to see what rounding the activations costs, and `--original "
           "FLOAT_MODEL` "
           "as well to count that of the weights.";
  }
  return has_narrow_weights(graph)
             ? "Add `--data SET --original FLOAT_MODEL` to see what the narrow weights cost."
             : "Add `--data SET` to see what int8 would cost in each layer, and `--to int4` or "
               "`--to "
               "fp16` for those.";
}

void measure_errors(const Model& model, const Dataset& data, const ProfileOptions& options,
                    Profile& result) {
  const Model single = for_one_sample(model);
  const Graph& graph = single.state().graph();
  const Samples all = samples_for(single, data, options.preprocessing);
  const Split split = all.split();
  const Samples samples =
      (split.score.size() > 0 ? split.score : split.fit).choose(options.samples);
  const auto compare = [&](const Graph& other, bool is_other_true, const std::string& subject) {
    const OutputErrors errors = output_errors(graph, other, is_other_true, samples,
                                              model.state().engine_options(), options.progress);
    for (size_t i = 0; i < errors.layers.size(); ++i) result.layers[i].error = errors.layers[i];
    result.error = errors.model;
    result.error_note = fmt::format(
        "{}: the RMS error of each layer's output over its RMS value, on {}. It includes the "
        "layers before.",
        subject, counted(samples.size(), "sample"));
  };
  if (options.original) {
    compare(for_one_sample(*options.original).state().graph(), true, "Against the original");
  } else if (options.to || !(has_codes(graph) || has_narrow_weights(graph))) {
    const Precision to = options.to.value_or(Precision::kInt8);
    const Quantized trial = quantize(single, data,
                                     {.to = to,
                                      .preprocessing = options.preprocessing,
                                      .scored_samples = 0,
                                      .progress = options.progress});
    compare(trial.model.state().graph(), false, fmt::format("If quantized to {}", name_of(to)));
  } else if (has_codes(graph)) {
    compare(without_rounding(graph), true, "From rounding activations");
    result.error_note += " Add `--original FLOAT_MODEL` to count the rounding of weights too.";
  } else {
    refuse(
        "the error of narrow weights is measured against the float model; give it as --original");
  }
}

}  // namespace

Profile profile(const Model& model, const ProfileOptions& options) {
  if (options.original && options.to) refuse("give --original or --to, not both");
  if ((options.original || options.to) && !options.data)
    refuse("{} needs --data, to measure errors on", options.to ? "--to" : "--original");
  if (options.samples < 1) refuse("errors need at least 1 sample, not {}", options.samples);

  Profile result;
  for (LayerInfo& layer : layers_of(model.state().graph()))
    result.layers.push_back({std::move(layer)});
  LayersByName layers;
  for (LayerProfile& layer : result.layers) layers[layer.info.name] = &layer;
  if (options.data) {
    measure_errors(model, *options.data, options, result);
  } else {
    result.error_note = how_to_get_errors(model.state().graph());
  }
  if (options.target) {
    measure_device(model, *options.target, layers, result);
  } else {
    measure_host(model, layers, result);
  }
  return result;
}

}  // namespace dunnock
