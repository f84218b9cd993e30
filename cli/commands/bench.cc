#include "dunnock/bench.h"

#include "cli/commands.h"
#include "cli/common_flags.h"
#include "cli/targets.h"
#include "core/error.h"
#include "core/text.h"

namespace dunnock::cli {
namespace {

void report_steps(const std::vector<StepTime>& steps, Report& report) {
  double total_us = 0;
  for (const StepTime& step : steps) total_us += step.median_us;
  Table table("<<>>>", {"layers", "kernel", "time", "share", "GMAC/s"});
  for (const StepTime& step : steps) {
    const double rate = static_cast<double>(step.macs) / step.median_us / 1e3;
    table.add_row({listed(step.layers, 5), step.kernel, duration_text(step.median_us),
                   percent_text(100 * step.median_us / total_us),
                   step.macs > 0 ? fmt::format("{:.1f}", rate) : ""});
    report.json["steps"].push_back(Json::Object{{"layers", step.layers},
                                                {"kernel", step.kernel},
                                                {"macs", step.macs},
                                                {"median_us", step.median_us}});
  }
  report.table(table);
}

void report_times(const BenchReport& result, Report& report) {
  const double rate = 1e6 * static_cast<double>(result.batch) / result.median_us;
  Table table("<>");
  table.add_row({"median", duration_text(result.median_us)});
  table.add_row({"fastest", duration_text(result.fastest_us)});
  table.add_row({"90th percentile", duration_text(result.percentile_90_us)});
  table.add_row({"samples a second", rate < 100 ? fmt::format("{:.1f}", rate)
                                                : with_commas(static_cast<int64_t>(rate))});
  report.table(table);
  report.line("{} of batch {} on {}, with {}", counted(result.runs, "run"), result.batch,
              counted(result.threads, "thread"), name_of(result.isa));

  report.json["median_us"] = result.median_us;
  report.json["fastest_us"] = result.fastest_us;
  report.json["percentile_90_us"] = result.percentile_90_us;
  report.json["samples_per_second"] = rate;
  report.json["runs"] = result.runs;
  report.json["batch"] = result.batch;
  report.json["threads"] = result.threads;
  report.json["isa"] = name_of(result.isa);
}

class BenchCommand final : public Command {
 public:
  Help help() const override {
    return {
        "bench", "Time a model, or count its instructions on a microcontroller",
        R"(Times are for one run of the whole batch on random inputs, after a warm-up. With --target, the
firmware is built with gcc-arm-none-eabi and run once in qemu-system-arm, which counts instructions.

Examples:
  dunnock bench small.onnx
  dunnock bench small.onnx --threads 4 --batch 32
  dunnock bench small.onnx --layers
  dunnock bench small.onnx --target cortex-m55 --ram 64K --layers)"};
  }

  void declare(Flags& flags) override {
    declare_model(flags, model_path_, sizes_);
    declare_threads(flags, run_options_.threads, "The most threads to use (default: 1)");
    flags.add_count("--batch", "Samples in one run (default: the model's own)", options_.batch);
    flags.add("--seconds", "S", "How long to measure for (default: 1)", options_.seconds);
    flags.add_switch("--layers", "Also measure each kernel", options_.times_steps);
    declare_isa(flags, run_options_.isa);
    target_.declare(flags);
  }

  Status run(Report& report) override {
    if (const std::optional<Target> target = target_.chosen()) return run_on(*target, report);
    const BenchReport result =
        bench(Model::load(model_path_, run_options_).with_sizes(sizes_), options_);
    report_steps(result.steps, report);
    report_times(result, report);
    return Status::kDone;
  }

 private:
  Status run_on(const Target& target, Report& report) const {
    if (run_options_.threads > 1 || options_.batch > 1 || run_options_.isa) {
      refuse("--threads, --batch and --isa are for the host, and not for {}", target.name);
    }
    const FirmwareReport result =
        bench_firmware(Model::load(model_path_).with_sizes(sizes_), target);
    if (options_.times_steps) report_profile(result, report);
    report_firmware(result, target, Figures::kMeasured, report);
    return Status::kDone;
  }

  std::filesystem::path model_path_;
  InputSizes sizes_;
  RunOptions run_options_;
  BenchOptions options_;
  TargetFlags target_;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace dunnock::cli
