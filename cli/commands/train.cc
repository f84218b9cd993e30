#include "dunnock/train.h"

#include "cli/commands.h"
#include "cli/common_flags.h"
#include "cli/signals.h"
#include "cli/targets.h"
#include "core/error.h"
#include "core/files.h"
#include "core/text.h"

namespace dunnock::cli {
namespace {

std::string score_text(const HeldOutScore& score) {
  if (score.accuracy) return percent_text(*score.accuracy);
  return score.error ? fmt::format("{:.4g}", *score.error) : "";
}

void show_epoch(const Epoch& epoch, Report& report) {
  std::string text = fmt::format("epoch {}/{}: loss {:.4g}", epoch.number, epoch.of, epoch.loss);
  if (epoch.score.samples > 0)
    text += fmt::format(", held-out {} {}", epoch.score.accuracy ? "accuracy" : "error",
                        score_text(epoch.score));
  report.announce(text);
}

std::string curve_csv(const std::vector<CurvePoint>& curve) {
  std::string csv = "step,rate,loss\n";
  for (const CurvePoint& point : curve)
    csv += fmt::format("{},{:.6g},{:.6g}\n", point.step, point.rate, point.loss);
  return csv;
}

void report_plan(const TrainReport& result, Report& report) {
  Table table("<<", {"layer", "trains"});
  Json weights = Json::Object();
  const std::string& biases_from = result.plan.biases_from;
  if (!biases_from.empty()) table.add_row({biases_from + " and later", "biases"});
  const bool is_long = result.plan.weights.size() > 24;
  if (is_long) table.add_row({counted(std::ssize(result.plan.weights), "layer"), "weights"});
  for (const auto& [layer, share] : result.plan.weights) {
    weights[layer] = share;
    if (is_long) continue;
    table.add_row(
        {layer, share == 1 ? "weights"
                           : fmt::format("weights of {:g}% of its input channels", 100 * share)});
  }
  table.add_row({"the last", "weights and biases"});
  report.table(table);
  report.json["plan"] = Json::Object{
      {"biases_from", biases_from.empty() ? Json() : Json(biases_from)}, {"weights", weights}};
}

void report_scores(const TrainReport& result, Report& report) {
  const std::string measure = result.after.accuracy ? "accuracy" : "error";
  Table table("<>>>", {"held-out " + measure, "samples", "before", "after"});
  const auto add = [&](const std::string& title, const std::string& prefix,
                       const std::optional<HeldOutScore>& before, const HeldOutScore& after) {
    const auto value = [](const HeldOutScore& score) {
      return score.accuracy ? score.accuracy : score.error;
    };
    table.add_row(
        {title, with_commas(after.samples), before ? score_text(*before) : "", score_text(after)});
    report.json[prefix + measure] = value(after);
    report.json[prefix + "scored_samples"] = after.samples;
    if (before) report.json[prefix + measure + "_before"] = value(*before);
  };
  report.json["accuracy"] = result.after.accuracy;
  if (result.after.samples > 0)
    add(result.is_held_out ? "a share of the data's only split" : "the data's test split", "",
        result.before, result.after);
  if (result.old_after)
    add("old samples, from --replay", "old_", result.old_before, *result.old_after);
  report.table(table);
}

void report_training(const TrainReport& result, const std::string& target, Report& report) {
  report_scores(result, report);
  report_plan(result, report);
  Table table("<<");
  table.add_row({"job", std::string(name_of(result.job))});
  table.add_row({"trained", fmt::format("{} and {}", counted(result.trained_weights, "weight"),
                                        counted(result.trained_biases, "bias", "biases"))});
  table.add_row({"RAM on " + target, bytes_text(result.ram_bytes)});
  table.add_row(
      {"steps",
       fmt::format("{} at a peak rate of {:.2g}, {} a second", with_commas(result.steps),
                   result.rate, with_commas(static_cast<int64_t>(result.samples_per_second)))});
  if (const std::optional<EmulatedStep>& step = result.emulated) {
    table.add_row({"an emulated step",
                   fmt::format("{} instructions, {} bytes of RAM and {} of flash",
                               with_commas(step->instructions), with_commas(step->ram_bytes),
                               with_commas(step->flash_bytes))});
    report.json["instructions_per_step"] = step->instructions;
    report.json["instructions"] = step->instructions;
    report.json["measured_ram_bytes"] = step->ram_bytes;
    report.json["flash_bytes"] = step->flash_bytes;
  }
  table.add_row({"weights SHA-256", result.weights_sha256});
  report.table(table);

  report.json["ram_bytes"] = result.ram_bytes;
  report.json["samples_per_second"] = result.samples_per_second;
  report.json["weights_sha256"] = result.weights_sha256;
  report.json["job"] = name_of(result.job);
  report.json["trained_weights"] = result.trained_weights;
  report.json["trained_biases"] = result.trained_biases;
  report.json["samples"] = result.samples;
  report.json["is_held_out"] = result.is_held_out;
  report.json["steps"] = result.steps;
  report.json["epochs"] = result.epochs.size();
  report.json["rate"] = result.rate;
  report.json["loss"] = result.epochs.back().loss;
  report.json["was_interrupted"] = result.was_stopped;
  report.notes(result.notes);
  if (result.was_stopped)
    report.note(fmt::format("Interrupted. The model is that of epoch {}.", result.epochs.size()));
}

class TrainCommand final : public Command {
 public:
  Help help() const override {
    return {
        "train", "Fine-tune an int8 model, in a microcontroller's arithmetic and RAM",
        R"(A float model is quantized first. Classes that the model has keep its classifier, and others
get a new one. With neither --ram nor --plan, every layer trains. Ctrl-C keeps the last
finished epoch.

Examples:
  dunnock train model.onnx --data flowers/ --mean 128 --std 127.5 -o tuned.onnx
  dunnock train small.onnx --data flowers/ --ram 64K --input rows --save-plan plan.json -o tuned.onnx
  dunnock train words.onnx --data my-voice/ --add-classes --replay words/ -o mine.onnx
  dunnock train autoencoder.onnx --data hum/ --loss reconstruct -o adapted.onnx)"};
  }

  void declare(Flags& flags) override {
    declare_model(flags, model_path_, sizes_);
    flags.add("--data", "SET", "Samples to learn from", data_path_).required();
    flags.add("-o,--output", "OUT.onnx", "The trained model", output_path_).required();
    flags.add("--curve", "FILE.csv", "Also write the loss over the steps", curve_path_);
    declare_job(flags);
    declare_plan(flags);
    target_.declare_for_training(flags);
    flags.add_switch("--emulate", "Take the steps in the target's firmware, in QEMU",
                     options_.emulates);
    declare_schedule(flags);
    declare_preprocessing(flags, options_.preprocessing);
  }

  Status run(Report& report) override {
    std::vector taken = {model_path_, data_path_, replay_path_, plan_path_};
    check_model_output(output_path_, taken);
    taken.push_back(output_path_);
    for (const auto& path : {curve_path_, saved_plan_path_}) {
      if (!path.empty()) check_output(path, taken);
      taken.push_back(path);
    }
    if (!plan_path_.empty()) options_.plan = TrainingPlan::load(plan_path_);
    if (!replay_path_.empty()) options_.replay = Dataset::open(replay_path_);
    options_.target = target_.chosen_for_training();
    options_.progress = report.progress();
    options_.should_stop = was_interrupted;
    options_.on_epoch = [&](const Epoch& epoch) {
      if (epoch.number == 1) survive_one_interrupt();
      show_epoch(epoch, report);
    };

    try {
      const Trained result = train(Model::load(model_path_, run_options_).with_sizes(sizes_),
                                   Dataset::open(data_path_), options_);
      result.model.save(output_path_);
      if (!saved_plan_path_.empty()) result.report.plan.save(saved_plan_path_);
      if (!curve_path_.empty()) write_file(curve_path_, curve_csv(result.report.curve));
      report_training(result.report, options_.target.name, report);
    } catch (const DivergenceError& error) {
      report.failure(fmt::format("{}. Nothing was written", error.what()));
      return Status::kCheckFailed;
    }
    report.line("Wrote {}", output_path_.string());
    return Status::kDone;
  }

 private:
  void declare_job(Flags& flags) {
    flags.start_group("What to learn");
    declare_loss(flags, options_.loss);
    const auto add_job = [&](std::string name, std::string help, Job job) {
      flags.add_setter(std::move(name), "", std::move(help), [this, job](const std::string&) {
        if (options_.job.value_or(job) != job) refuse("give --add-classes or --new-task, not both");
        options_.job = job;
      });
    };
    add_job("--add-classes", "Keep the classifier, and add the classes that it lacks",
            Job::kAddClasses);
    add_job("--new-task", "Replace the last layer, even if it knows the data's classes",
            Job::kNewTask);
    flags.add("--replay", "SET", "Old samples to mix in, so that they are not forgotten",
              replay_path_);
  }

  void declare_plan(Flags& flags) {
    flags.start_group("What trains");
    flags.add("--plan", "FILE", "The layers that train, as JSON", plan_path_);
    flags.add("--save-plan", "FILE", "Also write the plan", saved_plan_path_);
  }

  void declare_schedule(Flags& flags) {
    flags.start_group("How");
    flags.add("--epochs", "N", "Passes over the data (default: 5, or more for small sets)",
              options_.epochs);
    flags.add("--steps", "N", "Samples to learn from, in place of --epochs", options_.steps);
    flags.add("--rate", "RATE", "The peak rate of SGD (default: found by short trials)",
              options_.rate);
    flags.add_count("--accumulate", "Samples for each update (default: 1)", options_.accumulation);
    flags.add_setter("--no-flips", "", "Do not mirror images, as for text or digits",
                     [this](const std::string&) { options_.flips = false; });
    flags.add_setter("--no-qas", "", "Leave out quantization-aware scaling, to see its worth",
                     [this](const std::string&) { options_.uses_qas = false; });
    flags.add("--seed", "N", "For order, flips, rounding and holding out (default: 0)",
              options_.seed);
    declare_threads(flags, run_options_.threads, "Threads for the forward pass (default: 1)");
    declare_isa(flags, run_options_.isa);
  }

  std::filesystem::path model_path_;
  InputSizes sizes_;
  std::filesystem::path data_path_;
  std::filesystem::path output_path_;
  std::filesystem::path replay_path_;
  std::filesystem::path plan_path_;
  std::filesystem::path saved_plan_path_;
  std::filesystem::path curve_path_;
  TargetFlags target_;
  RunOptions run_options_;
  TrainOptions options_;
};

}  // namespace

std::unique_ptr<Command> train_command() { return std::make_unique<TrainCommand>(); }

}  // namespace dunnock::cli
