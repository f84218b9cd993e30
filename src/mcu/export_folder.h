// Writes an export without harming what its folder holds of the user's.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "mcu/embedded.h"

namespace dunnock::mcu {

/// Writes the files and a record of them. A new folder appears at once. In an existing one nothing
/// changes until all are written, and only files that the record shows to be unedited are replaced.
/// Refuses a folder whose record has another `name`.
void write_export_folder(const std::filesystem::path& folder, std::string_view name,
                         std::span<const SourceFile> files);

}  // namespace dunnock::mcu
