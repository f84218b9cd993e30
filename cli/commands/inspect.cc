#include "dunnock/inspect.h"

#include "cli/commands.h"
#include "cli/common_flags.h"
#include "cli/targets.h"
#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "dunnock/profile.h"
#include "dunnock/stream.h"
#include "dunnock/train.h"

namespace dunnock::cli {
namespace {

void report_edges(const Model& model, Report& report) {
  Table table("<<<<");
  const auto add = [&](const std::string& role, const std::vector<TensorInfo>& tensors) {
    report.json[role + "s"] = Json::Array();
    for (const TensorInfo& tensor : tensors) {
      const std::string codes =
          fmt::format("scale {:.6g}, zero point {}", tensor.scale, tensor.zero_point);
      table.add_row(
          {role, shortened(tensor.name, 48), type_text(tensor), tensor.scale != 0 ? codes : ""});
      report.json[role + "s"].push_back(json_of(tensor));
    }
  };
  add("input", model.inputs());
  add("output", model.outputs());
  add("state", state_of(model));
  report.table(table);
}

void report_layers(const Inspection& inspection, bool shows_nodes, Report& report) {
  const auto unless_zero = [](int64_t count) { return count == 0 ? "" : with_commas(count); };
  Table table(shows_nodes ? "<<<>><" : "<<<>>",
              {"layer", "operator", "output", "MACs", "weight bytes", "node in the file"});
  report.json["layers"] = Json::Array();
  for (const LayerInfo& layer : inspection.layers) {
    table.add_row({layer.name, shortened(layer.description, 48), type_text(layer.output),
                   unless_zero(layer.macs), unless_zero(layer.weight_bytes), layer.node_name});
    report.json["layers"].push_back(Json::Object{{"name", layer.name},
                                                 {"node", layer.node_name},
                                                 {"operator", layer.operator_name},
                                                 {"description", layer.description},
                                                 {"output", json_of(layer.output)},
                                                 {"macs", layer.macs},
                                                 {"weight_bytes", layer.weight_bytes},
                                                 {"is_float", layer.is_float}});
  }
  report.table(table);
}

std::string arithmetic_text(const Inspection& inspection) {
  if (!inspection.is_quantized) return "float";
  if (inspection.float_layers.empty()) return "int8";
  return "int8, but float in " + listed(inspection.float_layers, 20);
}

void report_totals(const Inspection& inspection, const Preprocessing& stored, Report& report) {
  Table table("<<");
  const std::string live =
      fmt::format(" ({} without dead channels)", with_commas(inspection.live_macs));
  table.add_row({"MACs", with_commas(inspection.macs) +
                             (inspection.live_macs < inspection.macs ? live : "")});
  table.add_row({"weights", bytes_text(inspection.weight_bytes)});
  table.add_row({"RAM on the host", bytes_text(inspection.ram_bytes)});
  table.add_row({"arithmetic", arithmetic_text(inspection)});
  const std::string flags = to_string(stored);
  table.add_row({"preprocessing", flags.empty() ? "none stored" : flags});
  if (!stored.classes.empty()) table.add_row({"classes", listed(stored.classes)});
  report.table(table);

  report.json["macs"] = inspection.macs;
  report.json["live_macs"] = inspection.live_macs;
  report.json["weight_bytes"] = inspection.weight_bytes;
  report.json["ram_bytes"] = inspection.ram_bytes;
  report.json["is_quantized"] = inspection.is_quantized;
  report.json["float_layers"] = inspection.float_layers;
  report.json["preprocessing"] = flags;
  report.json["classes"] = stored.classes;
}

/// `need` says what is in the way, if the RAM is past the target's.
Status report_fit(int64_t ram_bytes, const Target& target, const std::string& need,
                  Report& report) {
  if (!target.ram_bytes) return Status::kDone;
  const bool fits = ram_bytes <= *target.ram_bytes;
  const std::string budget = counted(*target.ram_bytes, "byte");
  report.json["fits"] = fits;
  if (fits) {
    report.line("It fits in {}.", budget);
    return Status::kDone;
  }
  report.failure(fmt::format("it does not fit in {} of RAM: {}", budget, need));
  return Status::kCheckFailed;
}

/// Its "ram_bytes" takes the place of the host's.
Status show_firmware(const Model& model, const Target& target, Report& report) {
  const FirmwareReport firmware = inspect_firmware(model, target);
  report_firmware(firmware, target, Figures::kUpperBounds, report);
  const std::string need = fmt::format("the layer {} needs {}", firmware.fullest_layer,
                                       with_commas(firmware.least_ram_bytes));
  return report_fit(firmware.ram_bytes(), target, need, report);
}

void report_training_ram(const std::vector<TrainingRam>& rows, const Target& target,
                         Report& report) {
  Table table("<>>", {"a training step on " + target.name, "peak RAM", "saving"});
  for (const TrainingRam& row : rows) {
    const double saving = static_cast<double>(rows.front().bytes) / static_cast<double>(row.bytes);
    table.add_row({row.saving, bytes_text(row.bytes), fmt::format("{:.1f}x", saving)});
    report.json["training"].push_back(Json::Object{{"step", row.saving}, {"ram_bytes", row.bytes}});
  }
  report.table(table);
  report.json["ram_bytes"] = rows.back().bytes;
}

/// --html, and the flags that only it takes.
class PageFlags {
 public:
  void declare(Flags& flags) {
    flags.start_group("Charts");
    flags.add("--html", "FILE", "Write a page that charts each layer's time, size, RAM and error",
              path_);
    flags.add("--data", "SET", "Samples to measure the errors on", data_path_);
    flags.add("--original", "MODEL", "The float model that this one was made from", original_path_);
    flags.add_setter("--to", "TYPE",
                     "For a float model, the errors of int8 (default), fp16 or int4",
                     [this](const std::string& type) { options_.to = precision_named(type); });
    flags.add_count("--samples",
                    fmt::format("The most samples to use (default: {})", options_.samples),
                    options_.samples);
    declare_preprocessing(flags, options_.preprocessing);
  }

  bool is_wanted() const { return !path_.empty(); }

  void check(const std::filesystem::path& model_path,
             const std::filesystem::path& plan_path) const {
    if (is_wanted())
      return check_output(path_, {model_path, plan_path, data_path_, original_path_});
    if (!data_path_.empty() || !original_path_.empty() || options_.to)
      refuse("--data, --original and --to are for the charts; add --html FILE");
  }

  void write(const Model& model, const std::string& title, std::optional<Target> target,
             Report& report) {
    if (!data_path_.empty()) options_.data = Dataset::open(data_path_);
    if (!original_path_.empty()) options_.original = Model::load(original_path_, model.options());
    options_.target = std::move(target);
    options_.progress = report.progress();
    const Profile result = profile(model, options_);
    write_file(path_, to_html(result, title));
    report.line("Wrote {}", path_.string());
    if (!result.time) report.note(result.time_note);
    if (!result.error) report.note(result.error_note);
    report.json["html"] = path_.string();
    report.json["error"] = result.error;
    for (const LayerProfile& layer : result.layers) {
      report.json["profile"].push_back(
          Json::Object{{"name", layer.info.name},
                       {result.flash_bytes ? "instructions" : "median_us", layer.time},
                       {"ram_bytes", layer.ram_bytes},
                       {"error", layer.error}});
    }
  }

 private:
  std::filesystem::path path_;
  std::filesystem::path data_path_;
  std::filesystem::path original_path_;
  ProfileOptions options_;
};

class InspectCommand final : public Command {
 public:
  Help help() const override {
    return {
        "inspect", "Show a model's layers, work and memory",
        R"(Layers are shown as they run: fused, and with images channels-last. With --target, it also gives
the RAM and flash of the firmware, for which it needs no toolchain. With --trainable or --plan, it
gives the RAM of a training step instead. --html also measures each layer, here or on the target.

Examples:
  dunnock inspect model.onnx
  dunnock inspect small.onnx --target cortex-m4 --ram 64K
  dunnock inspect small.onnx --plan plan.json --new-classes 10
  dunnock inspect small.onnx --html small.html --data photos/ --original model.onnx
  dunnock inspect model.tflite --json)"};
  }

  void declare(Flags& flags) override {
    declare_model(flags, model_path_, sizes_);
    flags.add_switch("--nodes", "Also show what the file calls each layer", shows_nodes_);
    declare_isa(flags, options_.isa);
    target_.declare(flags);
    flags.start_group("Training");
    flags.add_switch("--trainable", "Show the RAM of a training step after each saving",
                     is_trainable_);
    flags.add("--plan", "FILE", "The layers that train (default: all)", plan_path_);
    flags.add_count("--new-classes", "With a new classifier for this many classes", new_classes_,
                    100'000);
    declare_loss(flags, training_.loss);
    page_.declare(flags);
  }

  Status run(Report& report) override {
    page_.check(model_path_, plan_path_);
    const Model model = Model::load(model_path_, options_).with_sizes(sizes_);
    const Inspection inspection = inspect(model);
    report_layers(inspection, shows_nodes_, report);
    report_edges(model, report);
    report_totals(inspection, model.preprocessing(), report);
    if (page_.is_wanted())
      page_.write(model, model_path_.filename().string(), target_.chosen(), report);
    if (is_trainable_ || !plan_path_.empty() || new_classes_ > 0)
      return show_training(model, report);
    const std::optional<Target> target = target_.chosen();
    return target ? show_firmware(model, *target, report) : Status::kDone;
  }

 private:
  Status show_training(const Model& model, Report& report) {
    if (!plan_path_.empty()) training_.plan = TrainingPlan::load(plan_path_);
    const Target target = target_.chosen_for_training();
    const std::vector<TrainingRam> rows = inspect_training(model, training_, target, new_classes_);
    report_training_ram(rows, target, report);
    return report_fit(rows.back().bytes, target, "a step needs " + with_commas(rows.back().bytes),
                      report);
  }

  std::filesystem::path model_path_;
  InputSizes sizes_;
  std::filesystem::path plan_path_;
  bool is_trainable_ = false;
  int64_t new_classes_ = 0;
  TrainerOptions training_;
  RunOptions options_;
  TargetFlags target_;
  PageFlags page_;
  bool shows_nodes_ = false;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<InspectCommand>(); }

}  // namespace dunnock::cli
