#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/common_flags.h"
#include "cli/state_flag.h"
#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "data/npz.h"
#include "dunnock/evaluate.h"
#include "dunnock/stream.h"

namespace dunnock::cli {
namespace {

/// What a model made of some samples.
struct Results {
  const Model& model;
  const Samples& samples;
  std::vector<Tensor> outputs;

  std::vector<double> values(size_t output, int64_t sample) const {
    return values_of(outputs[output], model.outputs()[output], sample);
  }

  /// Without names to go by, an output as long as the input is a reconstruction or a mask.
  bool are_classes() const {
    const TensorInfo& first = model.outputs()[0];
    const int64_t size = element_count(first.shape);
    if (size < 2 || !is_row_of_scores(first)) return false;
    return std::ssize(samples.preprocessing().classes) == size ||
           (outputs.size() == 1 && size != element_count(model.inputs()[0].shape));
  }

  std::string class_name(int index) const {
    const std::vector<std::string>& names = samples.preprocessing().classes;
    return index < std::ssize(names) ? names[index] : std::to_string(index);
  }
};

std::string values_text(std::span<const double> values) {
  constexpr size_t kMostShown = 6;
  const std::span shown = values.first(std::min(values.size(), kMostShown));
  std::string text = fmt::format("{:.5g}", fmt::join(shown, " "));
  if (values.size() <= kMostShown) return text;
  const auto [least, most] = std::ranges::minmax(values);
  return fmt::format("{} ... (from {:.5g} to {:.5g})", text, least, most);
}

Table table_of_classes(const Results& results, int64_t top) {
  Table table("<<>", {"sample", "class", "score"});
  for (int64_t sample = 0; sample < results.samples.size(); ++sample) {
    const std::vector<double> scores = results.values(0, sample);
    std::string name = results.samples.name(sample);
    for (const int index : top_classes(scores, top)) {
      table.add_row({std::exchange(name, ""), results.class_name(index),
                     fmt::format("{:.4f}", scores[index])});
    }
  }
  return table;
}

Table table_of_values(const Results& results) {
  Table table("<<<<", {"sample", "output", "type", "values"});
  for (int64_t sample = 0; sample < results.samples.size(); ++sample) {
    std::string name = results.samples.name(sample);
    for (size_t i = 0; i < results.outputs.size(); ++i) {
      const TensorInfo& output = results.model.outputs()[i];
      table.add_row({std::exchange(name, ""), shortened(output.name, 32), type_text(output),
                     values_text(results.values(i, sample))});
    }
  }
  return table;
}

Json json_of_sample(const Results& results, int64_t sample, int64_t top, bool has_values) {
  Json json = Json::Object{{"sample", results.samples.name(sample)}};
  if (results.are_classes()) {
    const std::vector<double> scores = results.values(0, sample);
    for (const int index : top_classes(scores, top)) {
      json["top"].push_back(Json::Object{
          {"index", index}, {"class", results.class_name(index)}, {"score", scores[index]}});
    }
  }
  for (size_t i = 0; has_values && i < results.outputs.size(); ++i) {
    json["values"][results.model.outputs()[i].name] = results.values(i, sample);
  }
  return json;
}

class RunCommand final : public Command {
 public:
  Help help() const override {
    return {"run", "Run a model on images, arrays or recordings",
            R"(An .npz holds tensors by their names in the model. A model with several inputs takes
one .npz, or one file for each input in order. Several samples are joined along axis 0.

Examples:
  dunnock run small.onnx cat.jpg dog.png --classes labels.txt
  dunnock run model.onnx photos/ --mean 127.5 --std 127.5
  dunnock run model.onnx inputs.npz -o outputs.npz
  dunnock run kws.tflite clip.bin --raw int8
  dunnock run denoiser.onnx frames.npy --state auto -o masks.npy)"};
  }

  void declare(Flags& flags) override {
    declare_model(flags, model_path_, sizes_);
    const auto add_input = [this](const std::string& text) {
      parse_into(inputs_.emplace_back(), text);
    };
    flags
        .add_setter("INPUT", "",
                    "Images, .npy, .npz, .bin, .csv or .wav files, folders or archives", add_input)
        .required()
        .takes_all_that_follow = true;
    flags.add("-o,--output", "OUT.npz", "Write the outputs here; .npy takes a single output",
              output_path_);
    flags.add_count("--top", "Classes to show (default: 5 for one sample, else 1)", top_);
    declare_threads(flags, threads_, "Threads (default: one a sample, up to the cores)");
    declare_isa(flags, isa_);
    flags.add_setter("--stream", "",
                     "Carry the state from each sample to the next; --state implies it",
                     [this](auto&) { streams_ = true; });
    state_.declare(flags);
    declare_preprocessing(flags, preprocessing_);
  }

  Status run(Report& report) override {
    Model model = Model::load(model_path_, {.isa = isa_}).with_sizes(sizes_);
    const Dataset data = Dataset::unlabelled(inputs_);
    model = with_sizes_to_run(state_.applied_to(with_sizes_of(model, data)), data);
    if (!output_path_.empty()) check_output_path(model);
    const Samples samples = samples_for(model, data, preprocessing_);
    if (samples.size() == 1 && threads_ > 1) model = model.with_options({threads_, isa_});
    const Results results{model, samples, outputs_for(model, samples, report)};

    report.json["samples"] = samples.size();
    for (const TensorInfo& output : model.outputs())
      report.json["outputs"].push_back(json_of(output));
    show(results, report);
    if (!output_path_.empty()) {
      write_outputs(results);
      report.line("Wrote the outputs for {} to {}", counted(samples.size(), "sample"),
                  output_path_.string());
    }
    report.notes(samples.notes());
    return Status::kDone;
  }

 private:
  std::vector<Tensor> outputs_for(const Model& model, const Samples& samples,
                                  Report& report) const {
    const bool has_state = !state_of(model).empty();
    if (streams_ || state_.makes_state()) {
      if (!has_state)
        refuse("the model has no state to carry; --state says which inputs are state");
      Stream stream(model);
      return predict(stream, samples, report.progress());
    }
    if (has_state && samples.size() > 1)
      report.notes({"Each sample starts from the model's first state. --stream carries it on."});
    return predict(model, samples, {threads_, report.progress()});
  }

  std::string output_extension() const { return lower_case(output_path_.extension().string()); }

  void check_output_path(const Model& model) const {
    std::vector<std::filesystem::path> read = inputs_;
    read.push_back(model_path_);
    check_output(output_path_, read);
    const bool fits_npy = output_extension() == ".npy" && model.outputs().size() == 1;
    std::error_code error;
    if (output_extension() != ".npz" && !fits_npy && !is_other(output_path_, error)) {
      refuse("{}: end the name in .npz, or in .npy for a model with one output",
             output_path_.string());
    }
  }

  void show(const Results& results, Report& report) const {
    const int64_t count = results.samples.size();
    const int64_t top = top_ > 0 ? top_ : count == 1 || report.wants_json ? 5 : 1;
    for (int64_t sample = 0; report.wants_json && sample < count; ++sample) {
      report.json["results"].push_back(json_of_sample(results, sample, top, output_path_.empty()));
    }
    if (report.wants_json || (!output_path_.empty() && count > 1 && top_ == 0)) return;
    report.table(results.are_classes() ? table_of_classes(results, top) : table_of_values(results));
  }

  void write_outputs(const Results& results) const {
    if (output_extension() == ".npy")
      return write_file(output_path_, write_npy(results.outputs[0]));
    NamedTensors named;
    for (size_t i = 0; i < results.outputs.size(); ++i) {
      named[results.model.outputs()[i].name] = results.outputs[i];
    }
    write_file(output_path_, write_npz(named));
  }

  std::filesystem::path model_path_;
  InputSizes sizes_;
  std::vector<std::filesystem::path> inputs_;
  std::filesystem::path output_path_;
  int64_t top_ = 0;
  int threads_ = 0;
  std::optional<Isa> isa_;
  bool streams_ = false;
  StateFlag state_;
  Preprocessing preprocessing_;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<RunCommand>(); }

}  // namespace dunnock::cli
