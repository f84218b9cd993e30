#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace dunnock {

/// Bytes, and whatever keeps them alive. Copies share them.
struct Blob {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
  /// All that `owner` has mapped, if it is a file.
  std::string_view mapping;

  /// Maps a file, so that only the parts that are read take memory. A refusal does not name it.
  static Blob map(const std::filesystem::path& path, uintmax_t most_bytes = UINTMAX_MAX);
  static Blob map_descriptor(int descriptor, size_t size);

  Blob part(size_t first, size_t size = std::string_view::npos) const {
    return {bytes.substr(first, size), owner, mapping};
  }

  /// Says that some of the bytes have been read. Of all mapped files, only the last 32 MiB that
  /// were so marked stay in the process's memory.
  void mark_read(std::string_view read) const;
};

}  // namespace dunnock
