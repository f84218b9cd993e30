#include <algorithm>
#include <cmath>

#include "cli/commands.h"
#include "cli/common_flags.h"
#include "cli/confusion.h"
#include "core/error.h"
#include "core/text.h"
#include "dunnock/evaluate.h"

namespace dunnock::cli {
namespace {

void report_accuracy(const Evaluation& evaluation, Report& report) {
  const auto samples = static_cast<double>(evaluation.samples());
  const int64_t right = std::llround(evaluation.accuracy * samples / 100);
  Table table("<><");
  table.add_row(
      {"accuracy", percent_text(evaluation.accuracy),
       fmt::format("{} of {}", with_commas(right), counted(evaluation.samples(), "sample"))});
  if (evaluation.classes.size() > 10)
    table.add_row({"top 5", percent_text(evaluation.top5_accuracy)});
  report.table(table);
}

/// What to put after --classes, quoted for a shell where it needs that.
std::string classes_argument(const std::vector<std::string>& classes) {
  std::string list;
  for (const std::string& name : classes)
    list += (list.empty() ? "" : ",") + escaped(name, "%", "%,'");
  const auto is_plain = [](char letter) {
    return std::isalnum(static_cast<uint8_t>(letter)) != 0 ||
           std::string_view("_-.,%").find(letter) != std::string::npos;
  };
  return std::ranges::all_of(list, is_plain) ? list : "'" + list + "'";
}

class EvalCommand final : public Command {
 public:
  Help help() const override {
    return {
        "eval", "Score a classifier on labelled data",
        R"(SET is a folder or archive laid out as [train|test/]CLASS/FILE, an .npz with x and y, or
a CSV table with a label column. Without --classes, the outputs are taken to be in the
sorted order of the classes; the exit status is 1 if another order would score far better.

Examples:
  dunnock eval small.onnx --data photos/
  dunnock eval model.tflite --data cifar10.tar --mean 0 --std 255
  dunnock eval motion.onnx --data recordings.zip --std 4000 --classes still,walking,running)"};
  }

  void declare(Flags& flags) override {
    declare_model(flags, model_path_, sizes_);
    flags.add("--data", "SET", "Labelled samples", data_path_).required();
    flags.add("--split", "NAME",
              "test (default; everything if there is one split) or all;\n"
              "train or held-out: what quantize fits to and scores on",
              split_);
    flags.add_count("--limit", "Score a stratified choice of at most N samples", limit_);
    flags.add("--seed", "N", "For --limit and for holding out (default: 0)", seed_);
    declare_threads(flags, threads_, "Samples to work on at once (default: one a core)");
    declare_isa(flags, isa_);
    declare_preprocessing(flags, preprocessing_);
  }

  Status run(Report& report) override {
    const Model loaded = Model::load(model_path_, {.isa = isa_}).with_sizes(sizes_);
    const Dataset data = Dataset::open(data_path_);
    const Model model = for_one_sample(with_sizes_of(loaded, data));
    const Samples all = samples_for(model, data, preprocessing_);
    const Samples part = within("--split", [&] { return split_named(all, split_, seed_); });
    const Evaluation evaluation =
        evaluate(model, part.choose(limit_, seed_), {threads_, report.progress()});

    report.json["accuracy"] = evaluation.accuracy;
    report.json["top5_accuracy"] = evaluation.top5_accuracy;
    report.json["samples"] = evaluation.samples();
    report_confusion(evaluation, report);
    report_accuracy(evaluation, report);
    report.notes(all.notes());
    if (evaluation.better_order.empty()) return Status::kDone;

    report.json["better_order"] = evaluation.better_order;
    report.json["better_accuracy"] = evaluation.better_accuracy;
    report.failure(fmt::format(
        "the classes seem to be in the wrong order. This one would score {}:\n  --classes {}",
        percent_text(evaluation.better_accuracy), classes_argument(evaluation.better_order)));
    return Status::kCheckFailed;
  }

 private:
  std::filesystem::path model_path_;
  InputSizes sizes_;
  std::filesystem::path data_path_;
  std::string split_ = "test";
  int64_t limit_ = INT64_MAX;
  uint64_t seed_ = 0;
  int threads_ = 0;
  std::optional<Isa> isa_;
  Preprocessing preprocessing_;
};

}  // namespace

std::unique_ptr<Command> eval_command() { return std::make_unique<EvalCommand>(); }

}  // namespace dunnock::cli
