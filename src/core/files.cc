#include "core/files.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <random>

#include "core/error.h"

namespace dunnock {

std::string read_file(const std::filesystem::path& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) refuse("{}: cannot be read: {}", path.string(), error.message());
  if (size > kMaxFileBytes) {
    refuse("{}: has {} bytes, and the limit is {}", path.string(), size, kMaxFileBytes);
  }
  std::string bytes(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(bytes.data(), static_cast<std::streamsize>(size))) {
    refuse("{}: cannot be read: {}", path.string(), std::strerror(errno));
  }
  return bytes;
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  namespace fs = std::filesystem;
  std::error_code error;
  // A rename would replace a link or a device such as /dev/null, and not write to it.
  const fs::path target = fs::is_regular_file(path, error) ? fs::canonical(path) : path;
  const bool is_device = fs::is_other(target, error);
  fs::path draft = target;
  if (!is_device) draft += fmt::format(".{:08x}.part", std::random_device()());

  std::ofstream file(draft, std::ios::binary);
  file.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  file.close();
  error.assign(file ? 0 : errno, std::generic_category());
  if (file && !is_device) fs::rename(draft, target, error);
  if (file && !error) return;

  const std::string reason = error.message();
  if (!is_device) fs::remove(draft, error);
  refuse("{}: cannot be written: {}", path.string(), reason);
}

}  // namespace dunnock
