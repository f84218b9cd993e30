#include "core/blob.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <utility>

#include "core/error.h"

namespace dunnock {
namespace {

/// The most that the system maps for one touch.
constexpr size_t kChunkBytes = 2 << 20;

/// The parts of mapped files that were read last. Each new one sends the oldest back to the
/// system's cache, from which it returns if it is read again.
class RecentChunks {
 public:
  void add(const Blob& blob, std::string_view chunk) {
    const std::lock_guard lock(mutex_);
    const auto is_it = [&](const Chunk& held) {
      return held.bytes.data() == chunk.data() && !held.owner.expired();
    };
    if (std::ranges::any_of(chunks_, is_it)) return;
    Chunk& oldest = chunks_[next_++ % chunks_.size()];
    if (const auto still_mapped = oldest.owner.lock()) {
      madvise(const_cast<char*>(oldest.bytes.data()), oldest.bytes.size(), MADV_DONTNEED);
    }
    oldest = {chunk, blob.owner};
  }

 private:
  struct Chunk {
    std::string_view bytes;
    std::weak_ptr<const void> owner;
  };

  std::mutex mutex_;
  std::array<Chunk, 16> chunks_;
  size_t next_ = 0;
};

}  // namespace

Blob Blob::map(const std::filesystem::path& path, uintmax_t most_bytes) {
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  if (error) refuse("cannot be read: {}", error.message());
  if (size > most_bytes) refuse("has {} bytes, and the limit is {}", size, most_bytes);
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) refuse("cannot be read: {}", std::strerror(errno));
  const auto close_file = [](const int* descriptor) { close(*descriptor); };
  const std::unique_ptr<const int, decltype(close_file)> closer(&file);
  return map_descriptor(file, size);
}

Blob Blob::map_descriptor(int descriptor, size_t size) {
  if (size == 0) return {};
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) refuse("cannot be read: {}", std::strerror(errno));
  const std::string_view all(static_cast<const char*>(start), size);
  return {all, std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); }), all};
}

void Blob::mark_read(std::string_view read) const {
  static RecentChunks recent;
  // Most reads follow one in the same chunk, and need no lock.
  thread_local const char* last = nullptr;
  if (mapping.empty()) return;
  const size_t first = read.data() - mapping.data();
  for (size_t at = first - first % kChunkBytes; at < first + read.size(); at += kChunkBytes) {
    if (std::exchange(last, &mapping[at]) != &mapping[at])
      recent.add(*this, mapping.substr(at, kChunkBytes));
  }
}

}  // namespace dunnock
