// The examples and manifests of an export.

#include <map>

#include "graph/state.h"
#include "mcu/print/print.h"
#include "mcu/print/text.h"

namespace dunnock::mcu {
namespace {

using Blanks = std::map<std::string, std::string>;

Blanks blanks_for(const Firmware& firmware, const About& about) {
  const Graph& graph = firmware.graph;
  const std::string name = identifier_for(about.name);
  const std::string input = name + "_" + port_name("input", 0, given_inputs(graph).size());
  const std::string output = name + "_" + port_name("output", 0, given_outputs(graph).size());
  return {
      {"@name@", name},
      {"@NAME@", upper_case(name)},
      {"@input@", input},
      {"@INPUT@", upper_case(input)},
      {"@input_type@", graph.inputs.empty() ? "" : c_type(graph[graph.inputs[0]].encoding.dtype)},
      {"@output@", output},
      {"@OUTPUT@", upper_case(output)},
      {"@target@", firmware.target.name},
      {"@ram@", std::to_string(firmware.ram_bytes())},
      {"@flash@", std::to_string(firmware.flash_bytes)}};
}

std::string filled_in(std::string text, const Blanks& blanks) {
  for (const auto& [blank, value] : blanks) {
    for (size_t at = 0; (at = text.find(blank, at)) != std::string::npos; at += value.size()) {
      text.replace(at, blank.size(), value);
    }
  }
  return text;
}

}  // namespace

std::vector<SourceFile> print_project(const Firmware& firmware, const About& about) {
  std::vector<SourceFile> files = print_firmware(firmware, about);
  const Blanks blanks = blanks_for(firmware, about);
  for (SourceFile& file : embedded_files("src/mcu/project/")) {
    file.path.resize(file.path.rfind(".in"));
    if (file.path == "examples/learn.c" && about.learning_header.empty()) continue;
    files.push_back({std::move(file.path), filled_in(std::move(file.text), blanks)});
  }
  return files;
}

}  // namespace dunnock::mcu
