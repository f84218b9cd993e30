#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace dunnock::data {

/// Bytes, and whatever keeps them alive. Copies share them.
struct Blob {
  std::string_view bytes;
  std::shared_ptr<const void> owner;

  static Blob of(std::string bytes);
  /// Maps a file, so that only the parts that are read take memory. A refusal does not name it.
  static Blob map(const std::filesystem::path& path);
};

}  // namespace dunnock::data
