#include "mcu/embedded.h"

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "core/stopping.h"

namespace dunnock::mcu {
namespace {

struct EmbeddedFile {
  std::string_view path;
  const char* text;
};

constexpr EmbeddedFile kEmbeddedFiles[] = {
#include "embedded_files.inc"
};

}  // namespace

void write_sources(const std::filesystem::path& folder, std::span<const SourceFile> files) {
  // Or it could make a temporary folder again that a signal has just removed.
  const auto delay = delay_stop();
  for (const SourceFile& file : files) {
    std::filesystem::create_directories((folder / file.path).parent_path());
    write_file(folder / file.path, file.text);
  }
}

std::string_view embedded_file(std::string_view path) {
  const auto* file = std::ranges::find(kEmbeddedFiles, path, &EmbeddedFile::path);
  ensure(file != std::end(kEmbeddedFiles), "the file is embedded");
  return file->text;
}

std::vector<SourceFile> embedded_files(std::string_view folder) {
  std::vector<SourceFile> files;
  for (const auto& [path, text] : kEmbeddedFiles) {
    if (path.starts_with(folder)) files.push_back({std::string(path.substr(folder.size())), text});
  }
  return files;
}

}  // namespace dunnock::mcu
