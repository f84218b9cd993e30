#include "dunnock/firmware.h"

#include "mcu/emulator/device.h"
#include "mcu/export_folder.h"
#include "passes/layer_names.h"
#include "workflows/firmware/exporting.h"
#include "workflows/model_state.h"
#include "workflows/narrow_weights.h"
#include "workflows/verify/inputs.h"

namespace dunnock {
namespace {

/// With the short names that inspect() gives to the layers.
mcu::Firmware plan_for(const Model& model, const Target& target) {
  Graph graph = model.state().stepper().optimized();
  std::vector<std::string> names = layer_names(graph, model.state().stepper().graph());
  for (size_t i = 0; i < names.size(); ++i) graph.nodes[i].name = std::move(names[i]);
  return mcu::plan_firmware(graph, target);
}

FirmwareReport report_of(const mcu::Firmware& firmware) {
  FirmwareReport report{.arena_bytes = firmware.arena_bytes() + firmware.flag_bytes(),
                        .learning_bytes = firmware.learning_bytes,
                        .stack_bytes = firmware.stack_bytes,
                        .flash_bytes = firmware.flash_bytes,
                        .least_ram_bytes = firmware.least_ram_bytes};
  for (const mcu::Layer& layer : firmware.layers) {
    report.layers.push_back({layer.name, layer.operation, firmware.graph[layer.output].shape,
                             layer.macs, layer.is_float, 0,
                             firmware.schedule.task_bytes[report.layers.size()]});
    report.macs += layer.macs;
  }
  report.fullest_layer = report.layers[firmware.schedule.fullest_task].name;
  return report;
}

}  // namespace

mcu::About about(const Model& model, const std::string& name) {
  const Preprocessing preprocessing = model.preprocessing();
  return {.name = name,
          .classes = preprocessing.classes,
          .preprocessing = to_string(preprocessing),
          .mean = preprocessing.mean,
          .std = preprocessing.std};
}

FirmwareReport inspect_firmware(const Model& model, const Target& target) {
  try {
    return report_of(plan_for(model, target));
  } catch (const BudgetError& error) {
    Target least = target;
    least.ram_bytes = error.least_bytes();
    return report_of(plan_for(model, least));
  }
}

FirmwareReport bench_firmware(const Model& model, const Target& target) {
  const mcu::Device device(plan_for(model, target));
  Random random(0);
  const std::vector<Tensor> inputs =
      generate_inputs(device.firmware().graph, Pattern::kSmooth, random);
  const mcu::DeviceRun run = device.run(inputs);
  const std::vector<int64_t> instructions = device.layer_instructions(inputs, run.instructions);

  FirmwareReport report = report_of(device.firmware());
  report.arena_bytes = run.static_bytes;
  report.stack_bytes = run.stack_bytes;
  report.flash_bytes = run.flash_bytes;
  report.instructions = run.instructions;
  for (size_t i = 0; i < instructions.size(); ++i) report.layers[i].instructions = instructions[i];
  return report;
}

Export write_export(const mcu::Firmware& firmware, const mcu::About& about,
                    const std::filesystem::path& folder) {
  const std::vector<mcu::SourceFile> files = mcu::print_project(firmware, about);
  Export result{.name = mcu::identifier_for(about.name), .report = report_of(firmware)};
  mcu::write_export_folder(folder, result.name, files);
  for (const mcu::SourceFile& file : files) result.files.emplace_back(file.path);
  return result;
}

Export export_firmware(const Model& model, const Target& target,
                       const std::filesystem::path& folder, const std::string& name) {
  Export result = write_export(plan_for(model, target), about(model, name), folder);
  if (has_narrow_weights(model.state().graph())) {
    result.notes.emplace_back(
        "Firmware holds the weights of float layers as float32, however the model stores them. For "
        "less flash and more speed, quantize the float model to int8 with data.");
  }
  return result;
}

}  // namespace dunnock
