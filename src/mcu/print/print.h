// Turns planned firmware into the files of an export.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "mcu/embedded.h"
#include "mcu/firmware.h"

namespace dunnock::mcu {

/// What the header says beyond the graph.
struct About {
  /// Any text. identifier_for(name) begins the names of the files, functions and macros.
  std::string name = "model";
  std::vector<std::string> classes;
  /// How a sample becomes an input, in words, for a comment.
  std::string preprocessing;
  /// Of (value - mean) / std: none, one, or one a channel.
  std::vector<float> mean;
  std::vector<float> std;

  /// What firmware that learns adds: to the header, before the layers, and at the source's end.
  std::string learning_header;
  std::string learning_statics;
  std::string learning_functions;
};

/// A lower-case C identifier.
std::string identifier_for(std::string_view name);

/// src/NAME.h, src/NAME.cpp, and the headers under src/dunnock/ that they need.
std::vector<SourceFile> print_firmware(const Firmware& firmware, const About& about);

/// print_firmware()'s files, and those of src/mcu/project/ with their blanks filled in.
std::vector<SourceFile> print_project(const Firmware& firmware, const About& about);

}  // namespace dunnock::mcu
