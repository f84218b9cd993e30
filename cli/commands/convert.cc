#include "cli/commands.h"
#include "cli/common_flags.h"
#include "cli/state_flag.h"
#include "core/files.h"
#include "dunnock/evaluate.h"

namespace dunnock::cli {
namespace {

class ConvertCommand final : public Command {
 public:
  Help help() const override {
    return {"convert", "Save a model as one ONNX file, with its preprocessing",
            R"(Inputs and outputs keep their names, types and layouts.

Examples:
  dunnock convert model.tflite -o model.onnx
  dunnock convert model.onnx --std 255 --classes labels.txt -o labelled.onnx)"};
  }

  void declare(Flags& flags) override {
    declare_model(flags, model_path_, sizes_);
    flags.add("-o,--output", "OUT.onnx", "The new file", output_path_).required();
    state_.declare(flags);
    declare_preprocessing(flags, preprocessing_);
  }

  Status run(Report& report) override {
    check_model_output(output_path_, {model_path_});
    const std::string file =
        with_overrides(state_.applied_to(Model::load(model_path_).with_sizes(sizes_)),
                       preprocessing_)
            .to_onnx();
    write_file(output_path_, file);
    report.json["bytes"] = file.size();
    report.line("Wrote {} ({})", output_path_.string(), bytes_text(std::ssize(file)));
    return Status::kDone;
  }

 private:
  std::filesystem::path model_path_;
  InputSizes sizes_;
  std::filesystem::path output_path_;
  StateFlag state_;
  Preprocessing preprocessing_;
};

}  // namespace

std::unique_ptr<Command> convert_command() { return std::make_unique<ConvertCommand>(); }

}  // namespace dunnock::cli
