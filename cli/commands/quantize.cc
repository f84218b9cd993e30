#include "dunnock/quantize.h"

#include <cmath>

#include "cli/commands.h"
#include "cli/common_flags.h"
#include "cli/state_flag.h"
#include "core/error.h"
#include "core/text.h"
#include "core/units.h"
#include "dunnock/evaluate.h"

namespace dunnock::cli {
namespace {

void report_score(const QuantizeScore& score, Report& report) {
  report.line("Scored on {} {}.", counted(score.samples, "sample"),
              score.is_held_out ? "held out of the data's only split" : "of the test split");
  if (score.agreement)
    report.line("The top class is unchanged for {} of them.", percent_text(*score.agreement));
  if (std::isfinite(score.signal_to_noise_db)) {
    report.line("The output's signal is {:.1f} dB above its error, which is {:.2f}% of it.",
                score.signal_to_noise_db, 100 * std::pow(10, -score.signal_to_noise_db / 20));
  }
  report.json["scored_samples"] = score.samples;
  report.json["is_held_out"] = score.is_held_out;
  report.json["accuracy_before"] = score.accuracy_before;
  report.json["accuracy_after"] = score.accuracy_after;
  report.json["agreement"] = score.agreement;
  report.json["signal_to_noise_db"] = score.signal_to_noise_db;
  report.json["points_lost"] = points_lost(score);
}

void report_layers(const QuantizeReport& result, Report& report) {
  report.json["kept_layers"] = result.kept_layers;
  report.json["sensitive_layers"] = Json::Array();
  Table table("<<>", {"most sensitive", "node", "signal to noise, by itself"});
  for (const auto& [layer, name, decibels] : result.sensitive_layers) {
    table.add_row({layer, shortened(name, 48), fmt::format("{:.1f} dB", decibels)});
    report.json["sensitive_layers"].push_back(
        Json::Object{{"layer", layer}, {"name", name}, {"signal_to_noise_db", decibels}});
  }
  if (!result.sensitive_layers.empty()) report.table(table);
  if (!result.kept_layers.empty()) {
    report.line("Kept in higher precision for --max-drop: {}.",
                listed(result.kept_layers, result.kept_layers.size()));
  }
  if (!result.float_layers.empty())
    report.line("Still in float: {}.", listed(result.float_layers, 20));
}

void report_quantized(const QuantizeReport& result, Report& report) {
  report.json["bytes_before"] = result.bytes_before;
  report.json["bytes_after"] = result.bytes_after;
  report.json["is_weights_only"] = result.is_weights_only;
  report.json["calibration_samples"] = result.calibration_samples;
  report.json["float_layers"] = result.float_layers;
  report.json["out_of_range"] = Json::Array();
  for (const auto& [layer, count, total, largest] : result.out_of_range) {
    report.json["out_of_range"].push_back(
        Json::Object{{"layer", layer}, {"count", count}, {"total", total}, {"largest", largest}});
  }

  Table table("<>>>", {"", "before", "after", "change"});
  const double share =
      static_cast<double>(result.bytes_after) / static_cast<double>(result.bytes_before);
  table.add_row({"size", bytes_text(result.bytes_before), bytes_text(result.bytes_after),
                 fmt::format("{:+.1f}%", 100 * (share - 1))});
  if (result.score && result.score->accuracy_before && result.score->accuracy_after) {
    const double before = *result.score->accuracy_before;
    const double after = *result.score->accuracy_after;
    table.add_row({"accuracy", percent_text(before), percent_text(after),
                   fmt::format("{:+.1f} points", after - before)});
  }
  report.table(table);
  if (result.calibration_samples > 0) {
    report.line("Calibrated on {}.", counted(result.calibration_samples, "sample"));
  }
  if (result.score) report_score(*result.score, report);
  report_layers(result, report);
  report.notes(result.notes);
}

class QuantizeCommand final : public Command {
 public:
  Help help() const override {
    return {"quantize", "Shrink a model to int8, fp16 or int4, and measure what that costs",
            R"(SET is a folder or archive of samples, an .npz or a CSV table; labels are optional.
Ranges come from its train split, and the score from its test split or else a held-out
share. The new model stores its preprocessing, so later commands need no flags.

Examples:
  dunnock quantize model.onnx --data photos/ --mean 127.5 --std 127.5 -o small.onnx
  dunnock quantize model.tflite --data features.npz --max-drop 1 -o small.onnx
  dunnock quantize model.onnx -o weights-only.onnx
  dunnock quantize model.onnx --to fp16 -o half.onnx
  dunnock quantize model.onnx --to int4 --data features.npz -o tiny.onnx)"};
  }

  void declare(Flags& flags) override {
    declare_model(flags, model_path_, sizes_);
    flags.add("-o,--output", "OUT.onnx", "The quantized model", output_path_).required();
    flags.add("--data", "SET", "Samples to calibrate on. Without them, only weights shrink",
              data_path_);
    flags.add_setter("--to", "TYPE", "int8 (default); or fp16 or int4, for the weights alone",
                     [this](const std::string& type) { options_.to = precision_named(type); });
    flags.add("--max-drop", "POINTS",
              "Keep the most sensitive layers in higher precision, to lose at most this much",
              options_.max_drop);
    flags.add_count(
        "--samples",
        fmt::format("The most samples to calibrate on (default: {})", options_.calibration_samples),
        options_.calibration_samples);
    flags.add("--seed", "N", "For choosing and holding out samples (default: 0)", options_.seed);
    declare_threads(flags, run_options_.threads,
                    "Threads for each pass of calibration (default: 1)");
    declare_isa(flags, run_options_.isa);
    state_.declare(flags);
    declare_preprocessing(flags, options_.preprocessing);
  }

  Status run(Report& report) override {
    check_model_output(output_path_, {model_path_, data_path_});
    const Model model =
        state_.applied_to(Model::load(model_path_, run_options_).with_sizes(sizes_));
    options_.progress = report.progress();
    std::optional<Dataset> data;
    if (!data_path_.empty()) data = Dataset::open(data_path_);
    const Quantized result = quantize(model, data, options_);
    result.model.save(output_path_);
    report_quantized(result.report, report);
    report.line("Wrote {}", output_path_.string());

    if (!result.report.misses_budget) return Status::kDone;
    report.failure(fmt::format("{:.2f} points were lost, and --max-drop allows {}",
                               points_lost(result.report), options_.max_drop.value()));
    return Status::kCheckFailed;
  }

 private:
  StateFlag state_;
  std::filesystem::path model_path_;
  InputSizes sizes_;
  std::filesystem::path output_path_;
  std::filesystem::path data_path_;
  RunOptions run_options_;
  QuantizeOptions options_;
};

}  // namespace

std::unique_ptr<Command> quantize_command() { return std::make_unique<QuantizeCommand>(); }

}  // namespace dunnock::cli
