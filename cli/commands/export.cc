#include "cli/commands.h"
#include "cli/common_flags.h"
#include "cli/state_flag.h"
#include "cli/targets.h"
#include "core/error.h"
#include "dunnock/evaluate.h"
#include "dunnock/trainable.h"

namespace dunnock::cli {
namespace {

class ExportCommand final : public Command {
 public:
  Help help() const override {
    return {
        "export", "Write a model as sources for a microcontroller",
        R"(The folder has a C header, one C++ file to compile, an example, and manifests for CMake,
Arduino and Zephyr. It needs no heap and no library. An earlier export of the same name is
replaced, but never a file that you wrote or edited.

Examples:
  dunnock export small.onnx --target cortex-m7 -o firmware/
  dunnock export small.onnx --target cortex-m55 --ram 64K --input rows --name person -o person/
  dunnock export tuned.onnx --target cortex-m7 --trainable --plan plan.json --ram 64K -o learner/)"};
  }

  void declare(Flags& flags) override {
    declare_model(flags, model_path_, sizes_);
    flags.add("-o,--output", "DIR", "The folder to write", folder_).required();
    flags.add("--name", "NAME",
              "Begins the names of its files and functions\n"
              "(default: the model's file name, up to its first dot)",
              name_);
    state_.declare(flags);
    target_.declare_required(flags);
    declare_training(flags);
    declare_preprocessing(flags, preprocessing_);
  }

  Status run(Report& report) override {
    const Target target = target_.chosen().value();
    const Model model = with_overrides(
        state_.applied_to(Model::load(model_path_).with_sizes(sizes_)), preprocessing_);
    const std::string file_name = model_path_.filename();
    const std::string name = name_.value_or(file_name.substr(0, file_name.find('.')));
    if (!plan_path_.empty()) training_.plan = TrainingPlan::load(plan_path_);
    if (!is_trainable_ && training_ != TrainableOptions{})
      refuse("--plan, --loss, --spare-classes and --accumulate go with --trainable");
    const Export result = is_trainable_ ? export_trainable(model, target, training_, folder_, name)
                                        : export_firmware(model, target, folder_, name);

    report_firmware(result.report, target, Figures::kUpperBounds, report);
    report.line("Wrote {}. Include {}.h; README.md says how to add it to a project.",
                folder_.string(), result.name);
    report.notes(result.notes);
    report.json["name"] = result.name;
    report.json["output"] = folder_.string();
    for (const auto& file : result.files) report.json["files"].push_back(file.string());
    return Status::kDone;
  }

 private:
  void declare_training(Flags& flags) {
    flags.start_group("Learning on the device");
    flags.add_switch("--trainable", "The firmware also trains, and saves what it has learned",
                     is_trainable_);
    flags.add("--plan", "FILE", "The layers that train, from `train --save-plan` (default: all)",
              plan_path_);
    declare_loss(flags, training_.loss);
    flags.add("--spare-classes", "N", "Room for classes that are added in the field",
              training_.spare_classes);
    flags.add_count("--accumulate", "Samples for each update (default: 1)", training_.accumulation);
  }

  std::filesystem::path model_path_;
  InputSizes sizes_;
  std::filesystem::path folder_;
  std::optional<std::string> name_;
  TargetFlags target_;
  bool is_trainable_ = false;
  std::filesystem::path plan_path_;
  TrainableOptions training_;
  StateFlag state_;
  Preprocessing preprocessing_;
};

}  // namespace

std::unique_ptr<Command> export_command() { return std::make_unique<ExportCommand>(); }

}  // namespace dunnock::cli
