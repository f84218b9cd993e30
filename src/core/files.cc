#include "core/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <random>

#include "core/error.h"
#include "core/stopping.h"

namespace dunnock {
namespace {

namespace fs = std::filesystem;

// Each of these returns false, and leaves the reason in errno.

bool write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

bool write_named(const fs::path& path, int flags, std::string_view bytes) {
  const int file = open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (file < 0) return false;
  const bool is_written = write_all(file, bytes);
  return close(file) == 0 && is_written;
}

/// The file gets its name once it is whole, so that not even SIGKILL leaves a part of it. Only
/// Linux can do that, and not on every file system.
bool write_unnamed([[maybe_unused]] const fs::path& path, [[maybe_unused]] std::string_view bytes) {
#ifdef O_TMPFILE
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  const int file = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (file < 0) return false;
  const bool is_linked =
      write_all(file, bytes) && linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", file).c_str(),
                                       AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
  return close(file) == 0 && is_linked;
#else
  return false;
#endif
}

bool write_through_draft(const fs::path& target, std::string_view bytes) {
  const fs::path draft =
      target.parent_path() / fmt::format(".dunnock-{:08x}", std::random_device()());
  const auto delay = delay_stop();
  if (write_unnamed(draft, bytes) || write_named(draft, O_WRONLY | O_CREAT | O_EXCL, bytes)) {
    if (struct stat old{}; stat(target.c_str(), &old) == 0)
      chmod(draft.c_str(), old.st_mode & 0777);
    if (std::rename(draft.c_str(), target.c_str()) == 0) return true;
  }
  const int reason = errno;
  unlink(draft.c_str());
  errno = reason;
  return false;
}

}  // namespace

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
  std::error_code error;
  // A rename would replace a link or a device such as /dev/null, and not write to it.
  const fs::path target = fs::is_regular_file(path, error) ? fs::canonical(path) : path;
  const bool is_written = fs::is_other(target, error) ? write_named(target, O_WRONLY, bytes)
                                                      : write_through_draft(target, bytes);
  if (!is_written) refuse("{}: cannot be written: {}", path.string(), std::strerror(errno));
}

}  // namespace dunnock
