#include "mcu/embedded.h"

#include <algorithm>

#include "core/error.h"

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
