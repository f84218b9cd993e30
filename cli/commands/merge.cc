#include "cli/commands.h"
#include "cli/common_flags.h"
#include "core/text.h"
#include "dunnock/evaluate.h"
#include "dunnock/trainable.h"

namespace dunnock::cli {
namespace {

class MergeCommand final : public Command {
 public:
  Help help() const override {
    return {
        "merge", "Bring what a device has learned into an ONNX file",
        R"(MODEL is the file that `export --trainable` was given. CHECKPOINT is a binary copy of the
flash that the firmware saves to, and the newest whole checkpoint in it counts. If the device
added classes, --classes can name all of them anew.

Example:
  dunnock merge tuned.onnx flash.bin -o learned.onnx)"};
  }

  void declare(Flags& flags) override {
    declare_model(flags, model_path_, sizes_);
    flags.add("CHECKPOINT", "CHECKPOINT", "A copy of the device's flash", checkpoint_path_)
        .required();
    flags.add("-o,--output", "OUT.onnx", "The model with what was learned", output_path_)
        .required();
    declare_preprocessing(flags, preprocessing_);
  }

  Status run(Report& report) override {
    check_model_output(output_path_, {model_path_, checkpoint_path_});
    const Merged merged =
        merge_checkpoint(Model::load(model_path_).with_sizes(sizes_), checkpoint_path_);
    with_overrides(merged.model, preprocessing_).save(output_path_);

    Table table("<<");
    table.add_row({"steps", with_commas(merged.steps)});
    if (merged.added_classes > 0)
      table.add_row({"added classes", with_commas(merged.added_classes)});
    table.add_row({"weights SHA-256", merged.weights_sha256});
    report.table(table);
    report.line("Wrote {}", output_path_.string());
    report.json["steps"] = merged.steps;
    report.json["added_classes"] = merged.added_classes;
    report.json["weights_sha256"] = merged.weights_sha256;
    report.json["output"] = output_path_.string();
    return Status::kDone;
  }

 private:
  std::filesystem::path model_path_;
  InputSizes sizes_;
  std::filesystem::path checkpoint_path_;
  std::filesystem::path output_path_;
  Preprocessing preprocessing_;
};

}  // namespace

std::unique_ptr<Command> merge_command() { return std::make_unique<MergeCommand>(); }

}  // namespace dunnock::cli
