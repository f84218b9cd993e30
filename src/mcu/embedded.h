// The device's sources, built into the program: firmware/, src/mcu/board/ and src/mcu/project/.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace dunnock::mcu {

struct SourceFile {
  /// Relative, with forward slashes.
  std::string path;
  std::string text;
};

/// Makes the folders that they need.
void write_sources(const std::filesystem::path& folder, std::span<const SourceFile> files);

/// By its path in the repository, such as "firmware/softmax.h".
std::string_view embedded_file(std::string_view path);

/// Everything under a folder such as "firmware/", with paths relative to that folder.
std::vector<SourceFile> embedded_files(std::string_view folder);

}  // namespace dunnock::mcu
