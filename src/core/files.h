#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace dunnock {

constexpr uintmax_t kMaxFileBytes = uintmax_t{2} << 30;

/// The bytes of a file. A refusal names the file.
std::string read_file(const std::filesystem::path& path);

/// Writes beside `path` and then renames, so that the file appears whole or not at all.
void write_file(const std::filesystem::path& path, std::string_view bytes);

inline std::span<const std::byte> as_bytes(std::string_view bytes) {
  return std::as_bytes(std::span(bytes));
}

inline std::string_view as_chars(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace dunnock
