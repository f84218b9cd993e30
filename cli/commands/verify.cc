#include "dunnock/verify.h"

#include <algorithm>
#include <cmath>

#include "cli/commands.h"
#include "cli/common_flags.h"
#include "cli/targets.h"
#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "dunnock/evaluate.h"

namespace dunnock::cli {
namespace {

Json json_of(const Tally& tally) {
  return Json::Object{{"values_checked", tally.values_checked}, {"mismatches", tally.mismatches}};
}

Json json_of(const VerifiedOperator& row) {
  Json json = Json::Object{{"layer", row.layer},
                           {"name", row.name},
                           {"operator", row.op},
                           {"shape", row.shape},
                           {"result", name_of(row.guarantee)},
                           {"values_checked", row.total.values_checked},
                           {"mismatches", row.total.mismatches},
                           {"checks", Json::Object()}};
  if (!row.fused_into.empty()) json["fused_into"] = row.fused_into;
  for (const auto& [check, tally] : row.checks) json["checks"][name_of(check)] = json_of(tally);
  return json;
}

Json json_of(const Mismatch& mismatch) {
  return Json::Object{{"layer", mismatch.layer},          {"name", mismatch.name},
                      {"operator", mismatch.op},          {"fused_with", mismatch.fused_with},
                      {"check", name_of(mismatch.check)}, {"backend", mismatch.backend},
                      {"input", mismatch.input},          {"element", mismatch.element},
                      {"expected", mismatch.expected},    {"actual", mismatch.actual}};
}

std::string checks_text(const VerifiedOperator& row) {
  std::vector<std::string> checks;
  for (const auto& [check, tally] : row.checks) {
    std::string& name = checks.emplace_back(name_of(check));
    std::ranges::replace(name, '_', ' ');
  }
  if (!row.fused_into.empty()) checks.push_back("fused into " + row.fused_into);
  return listed(checks);
}

void report_operators(const VerifyReport& result, Report& report) {
  Table table("<<<<>><",
              {"layer", "operator", "output", "result", "values", "mismatches", "checks"});
  report.json["operators"] = Json::Array();
  for (const VerifiedOperator& row : result.operators) {
    table.add_row({row.layer, row.op.substr(0, row.op.find(' ')), to_string(row.shape),
                   std::string(name_of(row.guarantee)), with_commas(row.total.values_checked),
                   with_commas(row.total.mismatches), checks_text(row)});
    report.json["operators"].push_back(json_of(row));
  }
  table.add_row({"whole model", "", "", "", with_commas(result.whole_model.values_checked),
                 with_commas(result.whole_model.mismatches)});
  report.json["whole_model"] = json_of(result.whole_model);
  report.table(table);

  const auto has = [&](Guarantee guarantee) {
    return std::ranges::count(result.operators, guarantee, &VerifiedOperator::guarantee) > 0;
  };
  if (has(Guarantee::kAlgorithm)) {
    report.line(
        "algorithm: the bytes of one integer algorithm, within one step of the real result.");
  }
  if (has(Guarantee::kTolerance)) report.line("tolerance: float, so not exact to the bit.");
}

void report_errors(const std::vector<LayerError>& errors, Report& report) {
  const auto decibels = [](double ratio) {
    return ratio == INFINITY ? "exact" : fmt::format("{:.1f} dB", ratio);
  };
  Table table("<>>>", {"layer", "own SNR", "total SNR", "clipped"});
  report.json["quantization_error"] = Json::Array();
  for (const LayerError& error : errors) {
    table.add_row({error.layer, decibels(error.own_snr_db), decibels(error.total_snr_db),
                   percent_text(100 * error.clipped_share)});
    report.json["quantization_error"].push_back(
        Json::Object{{"layer", error.layer},
                     {"name", error.name},
                     {"own_snr_db", error.own_snr_db},
                     {"total_snr_db", error.total_snr_db},
                     {"clipped_percent", 100 * error.clipped_share}});
  }
  if (errors.empty())
    return report.note("no activation is quantized, so --error has no layer to list.");
  report.line("The error from rounding activations, which decides no pass:");
  report.table(table);
}

Status report_verdict(const VerifyReport& result, Report& report) {
  report.json["values_checked"] = result.values_checked;
  report.json["mismatches"] = result.mismatches;
  report.json["backends"] = result.backends;
  report.json["samples"] = result.samples;
  report.json["seed"] = result.seed;
  report.line(
      "{} in {}, on {} ({}, seed {})",
      result.mismatches == 0 ? "No mismatch" : counted(result.mismatches, "mismatch", "mismatches"),
      counted(result.values_checked, "value"), listed(result.backends),
      counted(result.samples, "sample"), result.seed);
  if (!result.first_mismatch) return Status::kDone;
  report.json["first_mismatch"] = json_of(*result.first_mismatch);
  report.failure(describe_mismatch(result));
  return Status::kCheckFailed;
}

void parse_attribute(const std::string& text, OperatorSpec& spec) {
  const std::vector<std::string_view> sides = split_at(text, '=');
  if (sides.size() != 2) refuse("'{}' is not a setting such as stride=2,2", text);
  std::vector<double> values;
  for (const std::string_view part : split_at(sides[1], ',')) {
    const std::optional<float> value = parse_float(trimmed(part));
    if (!value) refuse("'{}' in '{}' is not a number", part, text);
    values.push_back(*value);
  }
  spec.attributes[lower_case(trimmed(sides[0]))] = values;
}

class VerifyCommand final : public Command {
 public:
  Help help() const override {
    return {
        "verify", "Check that a model's kernels give the reference's bytes",
        R"(Checks each operator alone, each as it runs in the model's plan, and the whole model, on
every instruction set of this machine. With --target, it checks each layer of the firmware on an
emulated board instead. The exit status is 1 if anything differs.

Examples:
  dunnock verify small.onnx
  dunnock verify small.onnx --data photos/ --samples 16 --error
  dunnock verify small.onnx --target cortex-m7 --ram 64K
  dunnock verify small.onnx --dump vectors/
  dunnock verify --op Conv --shape 1,8,8,3 --shape 16,3,3,3 --set padding=1 --dump vectors/)"};
  }

  void declare(Flags& flags) override {
    flags.add("MODEL", "", "An ONNX or TFLite file, unless --op is given", model_path_);
    declare_dim(flags, sizes_);
    flags.add("--data", "SET", "Samples to check on (default: generated inputs)", data_path_);
    flags.add_count("--samples", fmt::format("How many (default: {})", options_.samples),
                    options_.samples);
    flags.add("--seed", "N", "For generating or choosing samples (default: 0)", options_.seed);
    declare_threads(flags, run_options_.threads,
                    "The most threads that a kernel uses (default: 1)");
    flags.add_switch("--error", "Also report each layer's quantization error", reports_error_);
    flags.add("--dump", "DIR", "Write each operator's test vectors, as .npz and as C", dump_path_);
    target_.declare(flags);

    flags.start_group("One int8 operator, in place of a model");
    flags.add("--op", "NAME", "Conv, Dense, Add, MaxPool, Softmax...", spec_.name);
    flags
        .add_setter("--shape", "N,H,W,C",
                    "Once for each input, and for weights. With a model, fixes its free sizes",
                    [this](auto& text) { shapes_.push_back(text); })
        .takes_all_that_follow = true;
    flags
        .add_setter("--set", "NAME=VALUES", "An attribute: stride=2,2, clamp=0,6, output_scale=0.1",
                    [this](auto& text) { parse_attribute(text, spec_); })
        .takes_all_that_follow = true;
    declare_preprocessing(flags, preprocessing_);
  }

  Status run(Report& report) override {
    options_.target = target_.chosen();
    Model model = chosen_model();
    options_.progress = report.progress();
    if (!data_path_.empty()) {
      const Dataset data = Dataset::open(data_path_);
      model = with_sizes_of(model, data);
      const Samples all = samples_for(model, data, preprocessing_);
      report.notes(all.notes());
      options_.data = all.test();
    }
    if (!dump_path_.empty()) {
      const int64_t files = std::ssize(dump_test_vectors(model, dump_path_, options_));
      report.json["files_dumped"] = files;
      report.line("Wrote {} to {}", counted(files, "file"), dump_path_.string());
    }
    if (reports_error_) {
      report_errors(quantization_error(model, options_), report);
      if (!options_.data) report.note("generated inputs say little about the error; give --data.");
    }
    const VerifyReport result = verify(model, options_);
    report_operators(result, report);
    return report_verdict(result, report);
  }

 private:
  Model chosen_model() {
    for (const std::string& shape : shapes_) {
      within("--shape", [&] {
        model_path_.empty() ? spec_.shapes.push_back(parse_shape(shape)) : add_shape(shape, sizes_);
      });
    }
    const bool has_operator = !spec_.name.empty() || !spec_.attributes.empty();
    if (has_operator && !model_path_.empty())
      refuse("give a model, or --op with its --shape and --set, not both");
    if (!model_path_.empty()) return Model::load(model_path_, run_options_).with_sizes(sizes_);
    if (spec_.name.empty()) refuse("give a model, or an operator by --op and --shape");
    return operator_model(spec_, options_.seed).with_options(run_options_);
  }

  std::filesystem::path model_path_;
  InputSizes sizes_;
  std::vector<std::string> shapes_;
  std::filesystem::path data_path_;
  std::filesystem::path dump_path_;
  bool reports_error_ = false;
  OperatorSpec spec_;
  RunOptions run_options_;
  VerifyOptions options_;
  TargetFlags target_;
  Preprocessing preprocessing_;
};

}  // namespace

std::unique_ptr<Command> verify_command() { return std::make_unique<VerifyCommand>(); }

}  // namespace dunnock::cli
