// The folder that users get: the firmware's sources, with what their build systems need.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "mcu/firmware.h"

namespace dunnock::mcu {

/// print_firmware()'s files, and those of src/mcu/project/ with their blanks filled in.
std::vector<SourceFile> print_project(const Firmware& firmware, const About& about);

/// Writes the files and a record of them. A new folder appears at once. In an existing one nothing
/// changes until all are written, and only files that the record shows to be unedited are replaced.
/// Refuses a folder whose record has another `name`.
void write_project(const std::filesystem::path& folder, std::string_view name,
                   std::span<const SourceFile> files);

}  // namespace dunnock::mcu
