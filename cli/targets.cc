#include "cli/targets.h"

#include <algorithm>

#include "core/byte_size.h"
#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"

namespace dunnock::cli {
namespace {

std::string for_each_mac(int64_t instructions, int64_t macs) {
  return macs == 0 ? "" : fmt::format("{:.3f}", static_cast<double>(instructions) / macs);
}

}  // namespace

Flags::Flag& TargetFlags::declare(Flags& flags, const std::string& for_host,
                                  std::string_view remark, std::string_view without_ram) {
  std::vector<std::string> names = {"host"};
  for (const std::string_view name : target_names()) names.emplace_back(name);
  flags.start_group("Microcontrollers");
  Flags::Flag& target = flags.add_setter(
      "--target", "NAME", listed(names) + std::string(remark), [=, this](const std::string& text) {
        const std::string name = lower_case(text);
        if (std::ranges::find(names, name) == names.end()) {
          refuse("there is no target '{}'; there are {}. Any 32-bit core runs 'portable'", text,
                 listed(names));
        }
        target_.name = name == "host" ? for_host : name;
      });
  flags.add_setter(
      "--ram", "SIZE",
      fmt::format("The most RAM, input and stack included: 36000, 64K or 1M\n(default: {})",
                  without_ram),
      [this](const std::string& text) { target_.ram_bytes = size_in_bytes(text); });
  flags.add_setter("--input", "whole|rows", "With rows, a callback gives the image row by row",
                   [this](const std::string& text) {
                     const std::string mode = lower_case(text);
                     if (mode != "whole" && mode != "rows") {
                       refuse("is 'whole' or 'rows', but not '{}'", text);
                     }
                     target_.input_by_rows = mode == "rows";
                   });
  return target;
}

void TargetFlags::declare(Flags& flags) { declare(flags, "", "\n(default: host)"); }
void TargetFlags::declare_required(Flags& flags) { declare(flags, "portable", "").required(); }

void TargetFlags::declare_for_training(Flags& flags) {
  declare(flags, "", "\n(default: host, which counts the RAM of cortex-m7)", "no limit");
}

Target TargetFlags::chosen_for_training() const {
  Target target = target_;
  if (target.name.empty()) target.name = "cortex-m7";
  return target;
}

std::optional<Target> TargetFlags::chosen() const {
  if (!target_.name.empty()) return target_;
  if (target_.ram_bytes || target_.input_by_rows) {
    refuse("{} is for a microcontroller; name one, as in --target cortex-m7",
           target_.ram_bytes ? "--ram" : "--input rows");
  }
  return std::nullopt;
}

void report_firmware(const FirmwareReport& firmware, const Target& target, Figures figures,
                     Report& report) {
  std::vector<std::string> float_layers;
  for (const FirmwareLayer& layer : firmware.layers) {
    if (layer.is_float) float_layers.push_back(layer.name);
  }
  const char* bound = figures == Figures::kUpperBounds ? "at most " : "";
  const std::string learning = firmware.learning_bytes > 0
                                   ? with_commas(firmware.learning_bytes) + " of trained state, "
                                   : "";
  Table table("<<");
  table.add_row({"target", target.name});
  if (figures == Figures::kMeasured) {
    const std::string rate = for_each_mac(firmware.instructions, firmware.macs);
    table.add_row({"instructions", with_commas(firmware.instructions) +
                                       (rate.empty() ? "" : " (" + rate + " a MAC)")});
    report.json["instructions"] = firmware.instructions;
    report.json["live_macs"] = firmware.macs;
  }
  table.add_row(
      {"RAM", fmt::format("{}{} bytes: {} of arena, {}{} of stack", bound,
                          with_commas(firmware.ram_bytes()), with_commas(firmware.arena_bytes),
                          learning, with_commas(firmware.stack_bytes))});
  table.add_row({"least --ram", counted(firmware.least_ram_bytes, "byte")});
  table.add_row({"fullest layer", firmware.fullest_layer});
  table.add_row({"flash", bound + counted(firmware.flash_bytes, "byte")});
  if (!float_layers.empty()) table.add_row({"in float", listed(float_layers, 20)});
  report.table(table);

  report.json["target"] = target.name;
  report.json["ram_bytes"] = firmware.ram_bytes();
  report.json["arena_bytes"] = firmware.arena_bytes;
  if (firmware.learning_bytes > 0) report.json["learning_bytes"] = firmware.learning_bytes;
  report.json["stack_bytes"] = firmware.stack_bytes;
  report.json["least_ram_bytes"] = firmware.least_ram_bytes;
  report.json["fullest_layer"] = firmware.fullest_layer;
  report.json["flash_bytes"] = firmware.flash_bytes;
  report.json["float_layers"] = float_layers;
}

void report_profile(const FirmwareReport& firmware, Report& report) {
  Table table("<<<>>>", {"layer", "operator", "output", "instructions", "share", "a MAC"});
  report.json["layers"] = Json::Array();
  for (const FirmwareLayer& layer : firmware.layers) {
    table.add_row({layer.name, layer.operation, to_string(layer.shape),
                   with_commas(layer.instructions),
                   percent_text(100.0 * layer.instructions / firmware.instructions),
                   for_each_mac(layer.instructions, layer.macs)});
    report.json["layers"].push_back(Json::Object{{"name", layer.name},
                                                 {"operator", layer.operation},
                                                 {"shape", layer.shape},
                                                 {"macs", layer.macs},
                                                 {"instructions", layer.instructions}});
  }
  report.table(table);
}

}  // namespace dunnock::cli
